#pragma once

#include <span>
#include <string_view>

#include "sim/memory/footprint.h"
#include "sim/site.h"

namespace plsim::sim {

class Transfer;

enum class AccessKind : uint8_t { kRead, kWrite, kAtomic };

// What performs an access.
enum class Via : uint8_t {
  kThread,
  kMultimem,
  kSignal,
  kDma,
  kFetch,      // the block pipeline, for an input
  kWriteBack,  // the block pipeline, for an output
  kTma,
  kAsyncStore,
  kTensorCore,
  // Memory changing hands, which conflicts with accesses as a write does.
  kLaunchEntry,
  kLaunchExit,
  kBlockExit,
  kReuse,
};

// An asynchronous access is announced when it starts, and lasts until `completion`.
struct Access {
  Site site;
  AccessKind kind;
  Via via;
  const Timeline& timeline;
  const View& view;
  Footprint& footprint;
  CompletionPtr completion;
  uint64_t digest = 0;  // of the data, for a write-back whose data is all defined
};

// How checkers and tracers watch a run. Ops report what they do and never ask who listens.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_start() {}
  virtual void on_access(const Access& /*access*/) {}
  // `decides` completes "an undefined value decides ...".
  virtual void on_undefined_use(const Site& /*site*/, Origin /*origin*/,
                                std::string_view /*decides*/) {}
  virtual void on_promised_multiple(const Site& /*site*/, int64_t /*value*/, int64_t /*multiple*/) {
  }
  virtual void on_output_block(const Site& /*site*/, const Buffer& /*array*/,
                               std::span<const int64_t> /*index*/) {}
  // An input's block now holds what an earlier step wrote to the output that it is aliased to.
  virtual void on_change_through_alias(const Buffer& /*block*/, Interval /*bytes*/) {}
  virtual void on_signal(const Site& /*site*/, const Semaphore& /*semaphore*/, Scope /*scope*/) {}
  // A wait with the scope of one device has passed.
  virtual void on_narrow_wait(const Site& /*site*/, const Semaphore& /*semaphore*/) {}
  // The DMA that `rival` starts could have supplied the wait that seemed to prove `arrival`.
  virtual void on_proof_withdrawn(const Site& /*rival*/, const Completion& /*arrival*/) {}
  virtual void on_phase_complete(const Barrier& /*barrier*/) {}
  virtual void on_barrier_wait(const Site& /*site*/, const Barrier& /*barrier*/) {}
  // Semaphores or barriers have had their last use in this scope.
  virtual void on_scope_end(const Site& /*site*/, const Buffer& /*buffer*/, Via /*cause*/) {}
  virtual void on_destroy(const Buffer& /*buffer*/) {}
  virtual void on_output(const Buffer& /*buffer*/) {}
};

// The one observer, if there is any, that follows every move: a tracer or a debugger.
class Follower : public Observer {
 public:
  virtual void on_create(const Buffer& buffer) = 0;
  // The running thread's op will not end before `gate` has reached `level`. It may be told twice.
  virtual void on_await(const Gate& gate, int64_t level) = 0;
  virtual void on_change(const Gate& gate) = 0;
  // Its accesses have just been announced.
  virtual void on_transfer_start(const Transfer& transfer) = 0;
  virtual void before_landing(const Transfer& transfer) = 0;
  virtual void after_landing(const Transfer& transfer) = 0;
};

}  // namespace plsim::sim
