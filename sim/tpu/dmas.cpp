#include "ir/verifier_rules.h"
#include "sim/ops/semaphores.h"
#include "sim/tpu/engine.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {
namespace {

// The core that an op addresses: its own, unless it names a device or a core.
class Destination {
 public:
  Destination(Binder& b, size_t device_group)
      : device_(b.optional_operand(device_group)), core_(b.optional_operand(device_group + 1)) {
    if (b.optional_operand(device_group + 2))
      throw Unsupported("plsim has no model of the SparseCore");
  }

  bool is_named() const { return device_ || core_; }

  Agent operator()(const Thread& t) const {
    Agent peer = t.agent;
    if (device_) {
      peer.device = t.checked_index(t.integer(*device_, "which device is addressed"),
                                    t.run.devices.size(), "device");
    }
    if (core_) {
      peer.unit = t.checked_index(t.integer(*core_, "which core is addressed"),
                                  t.run.program.chip.cores, "core");
    }
    return peer;
  }

 private:
  std::optional<Slot> device_, core_;
};

void check_same_size(Thread& t, const View& source, const View& target) {
  const auto same = [](const Axis& a, const Axis& b) { return a.size == b.size; };
  if (std::equal(source.axes.begin(), source.axes.end(), target.axes.begin(), target.axes.end(),
                 same))
    return;
  t.run.halt({t.site().op},
             UnequalCopy{source.buffer->allocation.name, target.buffer->allocation.name,
                         source.count(), target.count(), t.run.place(t.site())});
}

// A regular semaphore counts DMAs, and a DMA semaphore what they move. A TPU v4's listings show
// that a row moves whole, with the padding up to its last tile's end.
int64_t amount_for(const Semaphore& semaphore, const View& moved) {
  constexpr int64_t kLanes = 128;
  if (!counts_bytes(semaphore)) return 1;
  const bool has_rows =
      moved.axes.size() > 1 || (moved.axes.size() == 1 && moved.buffer->allocation.type.rank() > 1);
  if (!has_rows || moved.count() == 0) return moved.packed_bytes();
  const int64_t columns = moved.axes.back().size;
  return moved.count() / columns * ir::round_up(columns, kLanes) * ir::bit_width(moved.element) / 8;
}

void start_dma(Core& core, const View& source, Semaphore* sent, const View& target,
               Semaphore& received, Channel* channel) {
  Run& run = core.run;
  check_same_size(core, source, target);
  const CompletionPtr read = new Completion;
  const CompletionPtr written = new Completion;
  written->outlives_launch = received.buffer->allocation.outlives_launch;
  read->outlives_launch = (sent ? sent : &received)->buffer->allocation.outlives_launch;
  written->is_revocable = run.devices.size() > 1 || run.program.chip.cores > 1;
  if (channel) {
    written->channel = channel->id;
    written->follows_rank = channel->sent;
  }
  run.memory.announce(core, source, AccessKind::kRead, Via::kDma, Reach::kTilePadding, read);
  run.memory.announce(core, target, AccessKind::kWrite, Via::kDma, Reach::kTilePadding, written,
                      core.digest(source, target));
  const int64_t amount = amount_for(received, target);
  const Site site = core.site();
  std::vector<CompletionPtr> withdrawn;
  // A DMA of no bytes adds nothing to its semaphores, so it needs no wait and can supply none.
  if (amount > 0) {
    withdrawn = received.withdraw_proofs(core.timeline, *written);
    const Knowledge& issuer = core.timeline.release();
    if (sent) sent->expect({amount, site, {}, read, nullptr, written, channel});
    // Data that has arrived has also been read.
    received.expect({amount, site, issuer, read, written, nullptr, channel});
  }
  if (sent) run.actors.touch(sent->id);
  run.actors.touch(received.id);
  auto land = [site, source, target, sent, amount, &run, &received] {
    run.memory.copy(site, source, target, Fill::kUndefined);
    for (Semaphore* semaphore : {sent, &received}) {
      if (!semaphore) continue;
      semaphore->level += amount;
      run.actors.changed(*semaphore);
    }
  };
  run.actors.start_transfer(core, std::move(land), false, std::move(withdrawn));
}

// The wait names an amount: the size of `sized`. It knows nothing of which DMA supplies it.
void emit_dma_wait(Binder& b, const std::optional<Slot>& semaphore, const Slot& sized) {
  if (!semaphore) throw Unsupported("a DMA wait without a semaphore");
  b.emit([=](Thread& t) {
    Semaphore& awaited = semaphore_at(t, t.ref(*semaphore));
    return wait(t, awaited, amount_for(awaited, t.ref(sized)));
  });
}

}  // namespace

// copy.start(): from now until a wait proves it complete, the DMA may read its source and write its
// target. When it lands, it adds its size to the semaphore at each end.
void tpu_enqueue_dma(CoreBinder& b, const ir::Operation& op) {
  ir::require(op.optional(0)->type.element == op.optional(2)->type.element, "element types differ");
  const std::optional<Slot> received = b.optional_operand(3);
  if (!received) throw Unsupported("a DMA without a semaphore");
  b.emit([=, source = b.operand(0), sent = b.optional_operand(1), target = *b.optional_operand(2),
          destination = Destination(b, 4)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    Core& core = static_cast<Core&>(t);
    const Agent peer = destination(t);
    const auto theirs = [&](const Slot& ref) {
      return t.run.buffers.moved(t.ref(ref), peer.device, peer.unit);
    };
    Channel* channel =
        destination.is_named() && !t.run.options.strict ? &core.channel_to(peer) : nullptr;
    start_dma(core, t.ref(source), sent ? &semaphore_at(t, t.ref(*sent)) : nullptr, theirs(target),
              semaphore_at(t, theirs(*received)), channel);
    return Flow::kNext;
  });
}

// copy.wait_send() or copy.wait_recv().
void tpu_wait_dma(CoreBinder& b, const ir::Operation& op) {
  const size_t end = op.at("wait_target").as_int() != 0 ? 2 : 0;
  emit_dma_wait(b, b.optional_operand(end + 1), *b.optional_operand(end));
}

// The same, as older JAX spells it.
void tpu_wait_dma2(CoreBinder& b, const ir::Operation&) {
  emit_dma_wait(b, b.operand(0), b.operand(2));
}

// pl.semaphore_signal: releases all that the core has done, to a semaphore of any core.
void tpu_sem_signal(CoreBinder& b, const ir::Operation&) {
  b.emit([ref = b.operand(0), amount = b.operand(1), destination = Destination(b, 2)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    const Agent peer = destination(t);
    const View view = t.run.buffers.moved(t.ref(ref), peer.device, peer.unit);
    Semaphore& semaphore = semaphore_at(t, view);
    if (peer.device != t.agent.device) {
      t.run.memory.announce(t, view, AccessKind::kAtomic, Via::kSignal, Reach::kInBounds, nullptr);
    }
    const Epoch epoch = t.timeline.now();
    signal(t, semaphore, t.integer(amount, "how much is signalled"), epoch, t.timeline.release());
    return Flow::kNext;
  });
}

// pl.semaphore_wait: takes the amount, and acquires the signals that make it up.
void tpu_sem_wait(CoreBinder& b, const ir::Operation&) {
  b.emit([ref = b.operand(0), amount = b.operand(1)](Thread& t) {
    return wait(t, semaphore_at(t, t.ref(ref)), t.integer(amount, "how much is awaited"));
  });
}

// pltpu.get_barrier_semaphore: the one that launches with this collective_id share.
void tpu_sem_barrier(CoreBinder& b, const ir::Operation& op) {
  ir::require(op.result_type().rank() == 0, "the barrier is one semaphore");
  b.program().uses_device_state = true;
  b.emit([barrier = b.kernel->barrier, result = b.result()](Thread& t) {
    t.ref(result) = View(t.run.buffers.at(*barrier, t.agent));
  });
}

}  // namespace plsim::sim::tpu
