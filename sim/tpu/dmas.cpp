#include "sim/tpu/dmas.h"

#include "ir/verifier_rules.h"
#include "sim/memory/payload.h"
#include "sim/ops/semaphores.h"
#include "sim/tpu/engine.h"

namespace plsim::sim::tpu {
namespace {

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
int64_t amount_for(const Run& run, const Semaphore& semaphore, const View& moved) {
  constexpr int64_t kLanes = 128;
  if (!counts_bytes(semaphore)) return 1;
  const bool has_rows =
      moved.axes.size() > 1 || (moved.axes.size() == 1 && moved.buffer->allocation.type.rank() > 1);
  if (!has_rows || moved.count() == 0 || is_subcore(run.program.chip, semaphore.buffer->unit))
    return moved.packed_bytes();
  const int64_t columns = moved.axes.back().size;
  return moved.count() / columns * ir::round_up(columns, kLanes) * ir::bit_width(moved.element) / 8;
}

// Tells the semaphores of a DMA. Returns the arrivals whose proofs it withdraws.
std::vector<CompletionPtr> expect(Thread& t, const Dma& dma, int64_t sent, int64_t received) {
  const Site site = t.site();
  std::vector<CompletionPtr> withdrawn;
  // A DMA of no bytes adds nothing to its semaphores, so it needs no wait and can supply none.
  if (received > 0) {
    withdrawn = dma.received->withdraw_proofs(t.timeline, *dma.written);
    // Data that has arrived has also been read.
    dma.received->expect({received, site, t.timeline.release(), dma.read,
                          dma.proves_arrival ? dma.written : nullptr, nullptr, dma.channel,
                          dma.queue != nullptr});
  }
  if (sent > 0) {
    dma.sent->expect(
        {sent, site, {}, dma.read, nullptr, dma.received ? dma.written : nullptr, dma.channel});
  }
  for (const Semaphore* semaphore : {dma.sent, dma.received}) {
    if (semaphore) t.run.actors.touch(semaphore->id);
  }
  return withdrawn;
}

}  // namespace

Destination::Destination(CoreBinder& b, const ir::Value* semaphore, size_t device_group)
    : device_(b.optional_operand(device_group)),
      core_(b.optional_operand(device_group + 1)),
      subcore_(b.optional_operand(device_group + 2)),
      kind_(semaphore ? stated_home(semaphore->type).value_or(b.kind) : b.kind),
      is_of_other_kind_(kind_ != b.kind) {
  ir::require(!subcore_ || kind_ == CoreKind::kVector, "only a vector subcore has a subcore id");
}

Agent Destination::operator()(const Thread& t) const {
  Agent peer = t.agent;
  if (!is_named()) return peer;
  const semantics::Chip& chip = t.run.program.chip;
  Unit unit = Unit::numbered(chip, peer.unit);
  const bool is_tensor = kind_ == CoreKind::kTensor;
  if (is_tensor != (unit.kind == CoreKind::kTensor)) unit.core = 0;
  unit.kind = kind_;
  if (device_) {
    peer.device = t.checked_index(t.integer(*device_, "which device is addressed"),
                                  t.run.devices.size(), "device");
  }
  if (core_) {
    unit.core = t.checked_index(t.integer(*core_, "which core is addressed"),
                                is_tensor ? chip.cores : chip.sparse.cores, "core");
  }
  if (subcore_) {
    unit.subcore = t.checked_index(t.integer(*subcore_, "which subcore is addressed"),
                                   chip.sparse.subcores, "subcore");
  }
  peer.unit = unit.number(chip);
  return peer;
}

void start_dma(Thread& t, Dma dma) {
  Run& run = t.run;
  check_same_size(t, dma.source, dma.target);
  const auto outlives = [](const Semaphore* semaphore) {
    return semaphore && semaphore->buffer->allocation.outlives_launch;
  };
  dma.written->outlives_launch = outlives(dma.received);
  dma.read->outlives_launch = outlives(dma.sent ? dma.sent : dma.received);
  if (dma.channel) {
    dma.written->channel = dma.channel->id;
    dma.written->follows_rank = dma.channel->sent;
  }
  const auto amount_on = [&](const Semaphore* semaphore) {
    return semaphore ? amount_for(run, *semaphore, dma.counted ? *dma.counted : dma.target) : 0;
  };
  const std::array ends{std::pair(dma.sent, amount_on(dma.sent)),
                        std::pair(dma.received, amount_on(dma.received))};
  auto payload = std::make_shared<const Payload>(std::move(dma.source), std::move(dma.target));
  if (dma.written->may_be_repeated) dma.written->payload = payload.get();
  run.memory.announce(t, payload->source, AccessKind::kRead, Via::kDma, dma.reach, dma.read);
  run.memory.announce(t, payload->target, dma.kind, Via::kDma, dma.reach, dma.written, dma.digest);
  std::vector<CompletionPtr> withdrawn = expect(t, dma, ends[0].second, ends[1].second);

  auto land = [&run, ends, site = t.site(), payload = std::move(payload), written = dma.written,
               queue = dma.queue, move = std::move(dma.move)] {
    move ? move(site, *payload)
         : run.memory.copy(site, payload->source, payload->target, Fill::kUndefined);
    written->payload = nullptr;
    for (const auto& [semaphore, amount] : ends) {
      if (!semaphore) continue;
      semaphore->level += amount;
      run.actors.changed(*semaphore);
    }
    if (!queue) return;
    queue->pop_front();
    if (!queue->empty()) run.actors.set_ready(*queue->front(), true);
  };
  const bool is_held = dma.queue && !dma.queue->empty();
  Transfer& transfer = run.actors.start_transfer(t, std::move(land), is_held, std::move(withdrawn));
  if (dma.queue) dma.queue->push_back(&transfer);
}

DmaOperands::DmaOperands(CoreBinder& b, const ir::Operation& op)
    : source_(b.operand(0)),
      target_(*b.optional_operand(2)),
      sent_(b.optional_operand(1)),
      received_(b.optional_operand(3)),
      destination_(b, op.optional(3), 4) {
  ir::require(source_.element == target_.element, "element types differ");
}

Dma DmaOperands::operator()(Thread& t) const {
  const Agent peer = destination_(t);
  const auto theirs = [&](const Slot& ref) {
    return is_local() ? t.ref(ref) : seen_at(t.run, t.ref(ref), peer);
  };
  return {.source = t.ref(source_),
          .target = theirs(target_),
          .sent = sent_ ? &semaphore_at(t, t.ref(*sent_)) : nullptr,
          .received = received_ ? &semaphore_at(t, theirs(*received_)) : nullptr,
          .channel = is_local() || t.run.options.strict
                         ? nullptr
                         : &static_cast<TpuThread&>(t).channel_to(peer)};
}

void emit_dma_wait(Binder& b, const std::optional<Slot>& semaphore, const Slot& sized) {
  if (!semaphore) throw Unsupported("a DMA wait without a semaphore");
  b.emit([=](Thread& t) {
    Semaphore& awaited = semaphore_at(t, t.ref(*semaphore));
    return wait(t, awaited, amount_for(t.run, awaited, t.ref(sized)));
  });
}

// copy.start(): from now until a wait proves it complete, the DMA may read its source and write its
// target. When it lands, it adds its size to the semaphore at each end.
void tpu_enqueue_dma(CoreBinder& b, const ir::Operation& op) {
  if (!op.optional(3)) throw Unsupported("a DMA without a semaphore");
  b.emit([operands = DmaOperands(b, op)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    const Run& run = t.run;
    Dma dma = operands(t);
    dma.written->is_revocable =
        run.devices.size() > 1 || run.program.chip.cores > 1 || run.program.parts.size() > 1;
    dma.digest = static_cast<Core&>(t).digest(dma.source, dma.target);
    start_dma(t, std::move(dma));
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
void tpu_sem_signal(CoreBinder& b, const ir::Operation& op) {
  b.emit([ref = b.operand(0), amount = b.operand(1),
          destination = Destination(b, op.operands[0], 2)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    const Agent peer = destination(t);
    const View view = seen_at(t.run, t.ref(ref), peer);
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
  b.emit([barrier = b.barrier, result = b.result()](Thread& t) {
    t.ref(result) = View(t.run.buffers.at(*barrier, t.agent));
  });
}

}  // namespace plsim::sim::tpu
