#include <fmt/ranges.h>

#include "ir/verifier_rules.h"
#include "sim/ops/semaphores.h"
#include "sim/tpu/engine.h"
#include "sim/tpu/op_sets.h"

namespace plsim::sim::tpu {
namespace {

using ir::OpCode;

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
      peer.device = t.run.checked_index(t, t.integer(*device_, "which device is addressed"),
                                        t.run.devices.size(), "device");
    }
    if (core_) {
      peer.unit = t.run.checked_index(t, t.integer(*core_, "which core is addressed"),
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
  t.run.findings.report({Kind::kOutOfBounds, t.site().op}, [&] {
    return Finding{.message = fmt::format("a DMA copies {} elements of `{}` to {} elements of `{}`",
                                          source.count(), source.buffer->allocation.name,
                                          target.count(), target.buffer->allocation.name),
                   .places = {t.run.place(t.site(), "starts the DMA")},
                   .help = "give both windows the same shape",
                   .is_fatal = true};
  });
  throw Halt();
}

// A regular semaphore counts DMAs, and a DMA semaphore what they move.
int64_t amount_for(const Semaphore& semaphore, const View& moved) {
  const bool is_regular = semaphore.buffer->allocation.type.element == ir::ElementType::kSemaphore;
  return is_regular ? 1 : moved.packed_bytes();
}

void start_dma(Core& core, const View& source, Semaphore* sent, const View& target,
               Semaphore& received, Channel* channel) {
  Run& run = core.run;
  check_same_size(core, source, target);
  const CompletionPtr read = new Completion;
  const CompletionPtr written = new Completion;
  written->outlives_launch = received.buffer->allocation.outlives_launch;
  if (channel) {
    written->channel = channel->id;
    written->follows_rank = channel->sent.size();
  }
  run.memory.announce(core, source, AccessKind::kRead, Via::kDma, Reach::kTilePadding, read);
  run.memory.announce(core, target, AccessKind::kWrite, Via::kDma, Reach::kTilePadding, written,
                      core.digest(source, target));
  const int64_t amount = amount_for(received, target);
  const Site site = core.site();
  // A DMA of no bytes adds nothing to its semaphores, so it needs no wait and can supply none.
  if (amount > 0) {
    for (const CompletionPtr& arrival : received.withdraw_proofs(core.timeline, *written))
      run.notify(&Observer::on_proof_withdrawn, site, *arrival);
    const Knowledge& issuer = core.timeline.release();
    if (sent) sent->expect({amount, site, {}, read, nullptr, written, channel});
    // Data that has arrived has also been read.
    received.expect({amount, site, issuer, read, written, nullptr, channel});
  }
  if (sent) run.scheduler.touch(sent->id);
  run.scheduler.touch(received.id);
  run.start_transfer(core, [=, &run, &received] {
    run.memory.copy(site, source, target, Fill::kUndefined);
    for (Semaphore* semaphore : {sent, &received}) {
      if (!semaphore) continue;
      semaphore->level += amount;
      run.changed(*semaphore);
    }
  });
}

void bind_enqueue(Binder& b, const ir::Operation& op) {
  ir::require(op.optional(0)->type.element == op.optional(2)->type.element, "element types differ");
  const std::optional<Slot> received = b.optional_operand(3);
  if (!received) throw Unsupported("a DMA without a semaphore");
  b.emit([=, source = b.operand(0), sent = b.optional_operand(1), target = *b.optional_operand(2),
          destination = Destination(b, 4)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    Core& core = static_cast<Core&>(t);
    const Agent peer = destination(t);
    const auto theirs = [&](const Slot& ref) {
      return t.run.moved(t.ref(ref), peer.device, peer.unit);
    };
    Channel* channel =
        destination.is_named() && !t.run.options.strict ? &core.channel_to(peer) : nullptr;
    start_dma(core, t.ref(source), sent ? &semaphore_at(t, t.ref(*sent)) : nullptr, theirs(target),
              semaphore_at(t, theirs(*received)), channel);
    return Flow::kNext;
  });
}

// The wait names an amount: the size of `sized`. It knows nothing of which DMA supplies it.
void emit_dma_wait(Binder& b, const std::optional<Slot>& semaphore, const Slot& sized) {
  if (!semaphore) throw Unsupported("a DMA wait without a semaphore");
  b.emit([=](Thread& t) {
    Semaphore& awaited = semaphore_at(t, t.ref(*semaphore));
    return wait(t, awaited, amount_for(awaited, t.ref(sized)));
  });
}

void bind_signal(Binder& b) {
  b.emit([ref = b.operand(0), amount = b.operand(1), destination = Destination(b, 2)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    const Agent peer = destination(t);
    const View view = t.run.moved(t.ref(ref), peer.device, peer.unit);
    Semaphore& semaphore = semaphore_at(t, view);
    if (peer.device != t.agent.device) {
      t.run.memory.announce(t, view, AccessKind::kAtomic, Via::kSignal, Reach::kInBounds, nullptr);
    }
    const Epoch epoch = t.timeline.now();
    signal(t, semaphore, t.integer(amount, "how much is signalled"), epoch, t.timeline.release());
    return Flow::kNext;
  });
}

}  // namespace

bool bind_dmas(Binder& b, const ir::Operation& op, const Kernel& kernel) {
  switch (op.code) {
    case OpCode::kEnqueueDma:
      bind_enqueue(b, op);
      break;
    case OpCode::kWaitDma: {
      const size_t end = op.at("wait_target").as_int() != 0 ? 2 : 0;
      emit_dma_wait(b, b.optional_operand(end + 1), *b.optional_operand(end));
      break;
    }
    case OpCode::kWaitDma2:
      emit_dma_wait(b, b.operand(0), b.operand(2));
      break;
    case OpCode::kSemSignal:
      bind_signal(b);
      break;
    case OpCode::kSemWait:
      b.emit([ref = b.operand(0), amount = b.operand(1)](Thread& t) {
        return wait(t, semaphore_at(t, t.ref(ref)), t.integer(amount, "how much is awaited"));
      });
      break;
    case OpCode::kSemBarrier:
      ir::require(op.result_type().rank() == 0, "the barrier is one semaphore");
      b.emit([barrier = kernel.barrier, result = b.result()](Thread& t) {
        t.ref(result) = View(t.run.buffer(*barrier, t.agent.device, t.agent.unit));
      });
      break;
    default:
      return false;
  }
  return true;
}

}  // namespace plsim::sim::tpu
