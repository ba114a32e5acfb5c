#include "ir/verifier_rules.h"
#include "sim/ops/control.h"
#include "sim/sparsecore/engine.h"
#include "sim/sparsecore/indices.h"
#include "sim/sparsecore/ops.h"
#include "sim/tpu/accessed_part.h"

namespace plsim::sim::sparsecore {

// plsc.subcore_barrier: all that the vector subcores of one SparseCore did before it comes before
// all that they do after it. It completes no DMA.
void tpu_barrier(SubcoreBinder& b, const ir::Operation&) {
  if (b.kind != CoreKind::kVector) throw Unsupported("a barrier on a scalar subcore");
  b.emit([id = b.operand(0)](Thread& t) {
    if (t.integer(id, "which barrier") != 0) throw Unsupported("a barrier whose id is not 0");
    if (!t.await_turn()) return Flow::kPause;
    ++t.run.tally.counters.signals;
    SparseCore& core = subcore_of(t).core;
    ++subcore_of(t).barrier_rounds;
    core.arriving.join(t.timeline.release());
    if (++core.arrivals == core.subcores) {
      core.arrivals = 0;
      core.passed = core.arriving;
      ++core.barrier.level;
    }
    t.run.actors.changed(core.barrier);
    return Flow::kNext;
  });
  b.emit([](Thread& t) {
    Subcore& subcore = subcore_of(t);
    if (!t.await(subcore.core.barrier, subcore.barrier_rounds)) return Flow::kPause;
    ++t.run.tally.counters.waits;
    t.timeline.acquire(subcore.core.passed);
    return Flow::kNext;
  });
}

// plsc.fetch_and_add: atomic among its kind. It orders nothing, not even the cell's first store.
void tpu_fetch_and_add_sync(SubcoreBinder& b, const ir::Operation& op) {
  const ir::Type& type = op.result_type();
  if (b.kind != CoreKind::kVector) throw Unsupported("a fetch_and_add on a scalar subcore");
  ir::require(op.optional(2)->type == type, "the amount has the cell's type");
  b.emit([cell = tpu::AccessedPart(b, op, 0, type), add = adder(b, type.element),
          amount = *b.optional_operand(2), owner = *b.optional_operand(3),
          result = b.result()](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    Run& run = t.run;
    SparseCore& core = subcore_of(t).core;
    Unit unit = subcore_of(t).unit;
    unit.subcore =
        t.checked_index(t.integer(owner, "which subcore is addressed"), core.subcores, "subcore");
    const View view = run.buffers.moved(cell(t), t.agent.device, unit.number(run.program.chip));
    run.memory.announce(t, view, AccessKind::kAtomic, Via::kThread, Reach::kInBounds, nullptr);
    run.memory.get(t.site(), view, t.vector(result));
    run.memory.combine(t.site(), t.vector(amount), view, add);
    // A loop that adds zero only polls.
    if (load_integer(t.data(amount), amount.element) != 0) run.actors.changed(core.counters);
    run.actors.touch(core.counters.id);
    return Flow::kNext;
  });
}

// plsc.parallel_loop runs in order, and ParallelLoops checks that no other order would differ.
void parallel_loop(SubcoreBinder& b, const ir::Operation& op) {
  b.emit([](Thread& t) {
    if (ParallelLoops* loops = subcore_of(t).loops) loops->enter(t);
  });
  emit_for(b, op, [&](const Slot& index) {
    b.emit([index](Thread& t) {
      if (ParallelLoops* loops = subcore_of(t).loops)
        loops->begin_iteration(t, load_integer(t.data(index), index.element));
    });
  });
  b.emit([](Thread& t) {
    if (ParallelLoops* loops = subcore_of(t).loops) loops->leave(t);
  });
}

}  // namespace plsim::sim::sparsecore
