#include <set>

#include "sim/gpu/block.h"
#include "sim/gpu/op_sets.h"
#include "sim/ops/semaphores.h"

namespace plsim::sim::gpu {
namespace {

using ir::OpCode;

Scope scope_of(const ir::Operation& op) {
  return op.at("scope").as_text() == "gpu" ? Scope::kDevice : Scope::kSystem;
}

void bind_signal(Binder& b, const ir::Operation& op) {
  b.emit([ref = b.operand(0), amount = b.operand(1), scope = scope_of(op),
          fences_late = op.int_or("late_fence", 0) != 0](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    const Epoch epoch = t.timeline.now();
    Knowledge released = t.timeline.release();
    // Older JAX fences after each of semaphore_signal_parallel's signals, too late for that one.
    if (fences_late && t.run.options.strict) std::swap(released, self(t).last_release_fence);
    const int64_t count = t.integer(amount, "how much is signalled");
    for_each_copy(t, t.ref(ref), [&](const View& view) {
      signal(t, semaphore_at(t, view), count, epoch, released, scope);
    });
    if (t.ref(ref).multicast) t.timeline.fence_alias_proxy();
    return Flow::kNext;
  });
}

// A cluster barrier's arrival reaches the blocks in line with this one along each group of axes.
std::set<int> blocks_reached(const Kernel& kernel, const Allocation& barriers, int block) {
  std::set<int> blocks = {block};
  if (const ir::Attribute* groups = barriers.op->find("collective")) {
    for (const ir::Attribute& group : groups->items) {
      for (int peer : kernel.blocks_along(block, cluster_axes(kernel, group))) blocks.insert(peer);
    }
  }
  return blocks;
}

void bind_arrive(Binder& b, const Kernel& kernel) {
  b.emit([&kernel, ref = b.operand(0)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    ++t.run.counters.signals;
    const View& view = t.ref(ref);
    const Knowledge& released = t.timeline.release();
    for (int block : blocks_reached(kernel, view.buffer->allocation, view.buffer->unit)) {
      Barrier& barrier = barrier_at(t, t.run.moved(view, t.agent.device, block));
      note_progress(t.run, barrier, barrier.arrive(t.site(), released));
    }
    return Flow::kNext;
  });
}

void take_phase(Thread& t, Barrier& barrier) {
  ++t.run.counters.waits;
  t.run.notify(&Observer::on_barrier_wait, t.site(), barrier);
  barrier.take_phase(t.site(), t.timeline);
}

void bind_barrier_wait(Binder& b) {
  b.emit([ref = b.operand(0)](Thread& t) {
    Barrier& barrier = barrier_at(t, t.ref(ref));
    if (!t.await(barrier, barrier.phases_taken(t.agent) + 1)) return Flow::kPause;
    take_phase(t, barrier);
    return Flow::kNext;
  });
}

void bind_barrier_test(Binder& b) {
  b.emit([ref = b.operand(0), result = b.result()](Thread& t) {
    Barrier& barrier = barrier_at(t, t.ref(ref));
    if (!t.await_turn()) return Flow::kPause;
    t.run.scheduler.touch(barrier.id);
    const bool complete = barrier.level > barrier.phases_taken(t.agent);
    if (complete) take_phase(t, barrier);
    t.set_integer(result, complete ? 1 : 0);
    return Flow::kNext;
  });
}

}  // namespace

Barrier& barrier_at(Thread& t, const View& view) {
  return view.buffer->barriers[t.run.memory.cell(t, view)];
}

void note_progress(Run& run, Barrier& barrier, bool completed_phase) {
  if (completed_phase) run.notify(&Observer::on_phase_complete, barrier);
  run.changed(barrier);
}

bool bind_synchronisation(Binder& b, const ir::Operation& op, const Kernel& kernel) {
  switch (op.code) {
    case OpCode::kGpuSignal:
      bind_signal(b, op);
      break;
    case OpCode::kGpuWait:
      b.emit([ref = b.operand(0), amount = b.operand(1),
              decrement = op.at("decrement").as_int() != 0, scope = scope_of(op)](Thread& t) {
        return wait(t, semaphore_at(t, t.ref(ref)), t.integer(amount, "how much is awaited"),
                    decrement, scope);
      });
      break;
    case OpCode::kGpuArrive:
      bind_arrive(b, kernel);
      break;
    case OpCode::kGpuBarrierWait:
      bind_barrier_wait(b);
      break;
    case OpCode::kGpuBarrierTest:
      bind_barrier_test(b);
      break;
    case OpCode::kGpuCommitSmem:
      b.emit([](Thread& t) { t.timeline.fence_async_proxy(); });
      break;
    default:
      return false;
  }
  return true;
}

}  // namespace plsim::sim::gpu
