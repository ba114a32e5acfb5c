#include <set>

#include "sim/gpu/block.h"
#include "sim/gpu/ops.h"
#include "sim/ops/semaphores.h"

namespace plsim::sim::gpu {
namespace {

Visibility visibility_of(const ir::Operation& op) {
  return op.at("scope").as_text() == "gpu" ? Visibility::kDevice : Visibility::kSystem;
}

// A cluster barrier's arrival reaches the blocks in line with this one along each group of axes.
std::set<int> blocks_reached(const Kernel& kernel, const Allocation& barriers, int block) {
  std::set<int> blocks = {block};
  if (const ir::Attribute* groups = barriers.op->find("collective")) {
    for (const ir::Attribute& group : groups->items) {
      for (int peer : kernel.blocks_along(block, cluster_axes(kernel, group))) blocks.insert(peer);
    }
  }
  if (barriers.op->int_or("leader", 0) != 0) return {*blocks.begin()};
  return blocks;
}

void take_phase(Thread& t, Barrier& barrier) {
  ++t.run.tally.counters.waits;
  t.run.notify(&Observer::on_acquire, Synchronisation{t.site(), barrier});
  barrier.take_phase(t.site(), t.timeline);
}

}  // namespace

Barrier& barrier_at(Thread& t, const View& view) {
  return view.buffer->barriers[t.run.memory.cell(t, view)];
}

void note_progress(Run& run, const Site& site, Barrier& barrier, bool completed_phase) {
  run.notify(&Observer::on_release,
             Synchronisation{.site = site, .gate = barrier, .completes_phase = completed_phase});
  run.actors.changed(barrier);
}

// pl.semaphore_signal and plgpu's variants: releases all that the thread has done. A multicast
// signal reaches every device, and is followed by an alias fence.
void plsim_semaphore_signal(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([ref = b.operand(0), amount = b.operand(1), visibility = visibility_of(op),
          fences_late = op.int_or("late_fence", 0) != 0](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    const Epoch epoch = t.timeline.now();
    Knowledge released = t.timeline.release();
    // Older JAX fences after each of semaphore_signal_parallel's signals, too late for that one.
    if (fences_late && t.run.options.strict) std::swap(released, self(t).last_release_fence);
    const int64_t count = t.integer(amount, "how much is signalled");
    for_each_copy(t, t.ref(ref), [&](const View& view) {
      signal(t, semaphore_at(t, view), count, epoch, released, visibility);
    });
    if (t.ref(ref).multicast) t.fence(Proxy::kAlias);
    return Flow::kNext;
  });
}

// pl.semaphore_wait: acquires the signals that make up the amount, as far as its scope reaches.
void plsim_semaphore_wait(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([ref = b.operand(0), amount = b.operand(1), decrement = op.at("decrement").as_int() != 0,
          visibility = visibility_of(op)](Thread& t) {
    return wait(t, semaphore_at(t, t.ref(ref)), t.integer(amount, "how much is awaited"), decrement,
                visibility);
  });
}

void arrive(Thread& t, const Kernel& kernel, const View& view) {
  ++t.run.tally.counters.signals;
  const Knowledge& released = t.timeline.release();
  for (int block : blocks_reached(kernel, view.buffer->allocation, view.buffer->unit)) {
    Barrier& barrier = barrier_at(t, t.run.buffers.moved(view, t.agent.device, block));
    note_progress(t.run, t.site(), barrier, barrier.arrive(t.site(), released));
  }
}

// plgpu.barrier_arrive.
void plsim_barrier_arrive(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([&kernel = *b.kernel, ref = b.operand(0)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    arrive(t, kernel, t.ref(ref));
    return Flow::kNext;
  });
}

// The same in a branch that only some warps take: it counts once all four have made it.
void plsim_arrive_in_part(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([&kernel = *b.kernel, ref = b.operand(0), count = b.operand(1)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    int64_t& warps = self(t).warps_arrived[&barrier_at(t, t.ref(ref))];
    warps += t.checked_index(t.integer(count, "which warps arrive"), kWarps + 1, "warp count");
    if (warps < kWarps) return Flow::kNext;
    warps -= kWarps;
    arrive(t, kernel, t.ref(ref));
    return Flow::kNext;
  });
}

// plgpu.barrier_wait: acquires the arrivals and copies of the first phase that it has not taken.
void plsim_barrier_wait(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([ref = b.operand(0)](Thread& t) {
    Barrier& barrier = barrier_at(t, t.ref(ref));
    if (!t.await(barrier, barrier.phases_taken(t.agent) + 1)) return Flow::kPause;
    take_phase(t, barrier);
    return Flow::kNext;
  });
}

// plgpu.barrier_test: as a wait if that would pass at once, and else nothing.
void plsim_barrier_test(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([ref = b.operand(0), result = b.result()](Thread& t) {
    Barrier& barrier = barrier_at(t, t.ref(ref));
    if (!t.await_turn()) return Flow::kPause;
    t.run.actors.touch(barrier.id);
    const bool complete = barrier.level > barrier.phases_taken(t.agent);
    if (complete) take_phase(t, barrier);
    t.set_integer(result, complete ? 1 : 0);
    return Flow::kNext;
  });
}

// plgpu.griddepcontrol_wait: a kernel that has one may start before the launch before it has ended.
void plsim_wait_for_launches(WarpgroupBinder& b, const ir::Operation&) {
  b.program().starts_early = true;
  b.emit([](Thread& t) {
    t.timeline.acquire(t.run.overlap.earlier_launches);
    t.run.overlap.has_waited = true;
  });
}

// plgpu.griddepcontrol_launch_dependents.
void plsim_launch_dependents(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([](Thread& t) {
    Overlap& overlap = t.run.overlap;
    overlap.has_triggered = true;
    overlap.has_triggered_before_waiting |=
        !t.timeline.knowledge().covers(overlap.earlier_launches);
  });
}

// plgpu.commit_smem.
void plsim_commit_smem(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([](Thread& t) { t.fence(Proxy::kAsync); });
}

}  // namespace plsim::sim::gpu
