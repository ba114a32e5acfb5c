#pragma once

#include <deque>

#include "sim/tpu/ops.h"

// What the DMAs of TensorCores and of subcores have in common.
namespace plsim::sim::tpu {

// The core that an op addresses. Its kind is that of the semaphore, and each index that the op
// does not give is the thread's own.
class Destination {
 public:
  Destination(CoreBinder& b, const ir::Value* semaphore, size_t device_group);

  bool is_named() const { return device_ || core_ || subcore_ || is_of_other_kind_; }
  Agent operator()(const Thread& t) const;

 private:
  std::optional<Slot> device_, core_, subcore_;
  CoreKind kind_;
  bool is_of_other_kind_;
};

struct Dma {
  View source, target;
  Semaphore* sent = nullptr;
  Semaphore* received = nullptr;
  const View* counted = nullptr;  // whose size the semaphores get, if not the target's
  Channel* channel = nullptr;
  Reach reach = Reach::kTilePadding;
  AccessKind kind = AccessKind::kWrite;
  uint64_t digest = 0;
  bool proves_arrival = true;
  std::deque<Transfer*>* queue = nullptr;  // of the DMAs in flight that land before it
  // In place of a plain copy.
  std::function<void(const Site&, const Payload&)> move;
  CompletionPtr read = new Completion, written = new Completion;
};

// Needs the thread's turn.
void start_dma(Thread& t, Dma dma);

// Reads the operands of a tpu.enqueue_dma.
class DmaOperands {
 public:
  DmaOperands(CoreBinder& b, const ir::Operation& op);

  bool is_local() const { return !destination_.is_named(); }
  Dma operator()(Thread& t) const;

 private:
  Slot source_, target_;
  std::optional<Slot> sent_, received_;
  Destination destination_;
};

// The wait names an amount: the size of `sized`. It knows nothing of which DMA supplies it.
void emit_dma_wait(Binder& b, const std::optional<Slot>& semaphore, const Slot& sized);

}  // namespace plsim::sim::tpu
