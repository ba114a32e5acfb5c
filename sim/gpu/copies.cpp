#include "sim/gpu/block.h"
#include "sim/gpu/ops.h"

namespace plsim::sim::gpu {
namespace {

using semantics::AtomicKernel;

// Empty for a plain copy.
AtomicKernel reduction_of(Binder& b, const ir::Operation& op) {
  const ir::Attribute* kind = op.find("kind");
  if (!kind) return {};
  return semantics::atomic_kernel(b.chip(), semantics::combiner_named(kind->as_text()),
                                  op.operand_type(0).element, op.operand_type(1).space());
}

// The part of a collective copy that one of its blocks fetches for all of them.
View share_of(View view, int64_t rank, int64_t blocks) {
  Range ranges[ir::kMaxRank];
  bool split = blocks == 1;
  for (size_t d = 0; d < view.axes.size(); ++d) {
    const int64_t size = view.axes[d].size;
    const bool here = !split && (size >= blocks || d + 1 == view.axes.size());
    ranges[d] = here
                    ? Range{size * rank / blocks, size * (rank + 1) / blocks - size * rank / blocks}
                    : Range{0, size};
    split |= here;
  }
  view.slice({ranges, view.axes.size()}, nullptr, false);
  return view;
}

struct TmaLoad {
  const Kernel& kernel;
  Slot source, target, barrier;
  Fill fill;
  Reach reach;
  ir::Shape axes;    // of a collective copy
  bool partitioned;  // each block fetches data of its own
  bool leader_only;  // only the first block's barrier counts the bytes

  Flow operator()(Thread& t) const {
    if (!t.await_turn()) return Flow::kPause;
    const std::vector<int> group = kernel.blocks_along(t.agent.unit, axes);
    const int64_t rank = std::find(group.begin(), group.end(), t.agent.unit) - group.begin();
    const View from = resolved(t, t.ref(source));
    if (partitioned) {
      send(t, from, t.ref(target), barrier_of(t, group[0]));
    } else {
      for (int block : group) {
        const View to = axes.empty() ? t.ref(target)
                                     : t.run.buffers.moved(t.ref(target), t.agent.device, block);
        send(t, share_of(from, rank, std::ssize(group)), share_of(to, rank, std::ssize(group)),
             barrier_of(t, leader_only ? group[0] : block));
      }
    }
    if (leader_only && rank != 0) return Flow::kNext;
    Barrier& own = barrier_of(t, t.agent.unit);
    const int64_t bytes = t.ref(target).packed_bytes() * (leader_only ? std::ssize(group) : 1);
    note_progress(t.run, t.site(), own, own.arrive(t.site(), t.timeline.release(), bytes));
    return Flow::kNext;
  }

  Barrier& barrier_of(Thread& t, int block) const {
    return barrier_at(t, axes.empty() ? t.ref(barrier)
                                      : t.run.buffers.moved(t.ref(barrier), t.agent.device, block));
  }

  void send(Thread& t, const View& from, const View& to, Barrier& counter) const {
    Run& run = t.run;
    const CompletionPtr done = new Completion;
    run.memory.announce(t, from, AccessKind::kRead, Via::kTma, reach, done);
    run.memory.announce(t, to, AccessKind::kWrite, Via::kTma, Reach::kInBounds, done);
    run.actors.start_transfer(t, [from, to, done, fill = fill, site = t.site(), &run, &counter,
                                  held = self(t).hold_cluster()] {
      run.memory.copy(site, from, to, fill);
      note_progress(run, site, counter, counter.deliver(to.packed_bytes(), done));
    });
  }
};

// Every warp of a warpgroup executes a commit or a wait, each for the stores that it issued.
CommitGroups* store_groups_of(Thread& t, size_t warp) {
  if (warp == 0) return &self(t).store_groups();
  return warp < self(t).warps.size() ? &self(t).warps[warp]->store_groups() : nullptr;
}

}  // namespace

// plgpu.copy_gmem_to_smem: arrives at the barrier, whose phase lasts until the data has landed.
void plsim_tma_load(WarpgroupBinder& b, const ir::Operation& op) {
  const Kernel& kernel = *b.kernel;
  const std::string_view fill = op.at("fill").as_text();
  const std::string_view leader = op.find("leader") ? op.at("leader").as_text() : "";
  b.emit(TmaLoad{kernel, b.operand(0), b.operand(1), b.operand(2),
                 fill == "zeros" ? Fill::kZeros : Fill::kUndefined,
                 fill == "promise_in_bounds" ? Reach::kInBounds : Reach::kAnywhere,
                 op.find("collective") ? cluster_axes(kernel, op.at("collective")) : ir::Shape(),
                 leader == "partitioned", !leader.empty()});
}

// plgpu.copy_smem_to_gmem: joins the thread's open group of stores.
void plsim_tma_store(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([source = b.operand(0), target = b.operand(1),
          reduction = reduction_of(b, op)](Thread& t) {
    Run& run = t.run;
    const View& from = t.ref(source);
    for_each_copy(t, t.ref(target), [&](const View& to) {
      const CompletionPtr read = new Completion;
      const CompletionPtr written = new Completion;
      run.memory.announce(t, from, AccessKind::kRead, Via::kTma, Reach::kInBounds, read);
      run.memory.announce(
          t, to, reduction ? AccessKind::kAtomic : AccessKind::kWrite, Via::kTma, Reach::kAnywhere,
          written,
          reduction || to.buffer->device != t.agent.device ? 0 : run.memory.digest(from, to));
      CommitGroups& groups = self(t).store_groups();
      run.actors.start_transfer(t, [from, to, site = t.site(), group = groups.add(read, written),
                                    &groups, &run, &reduction, held = self(t).hold_cluster()] {
        if (reduction) {
          Scratch scratch;
          const Vector value = scratch.reserve(from.count(), from.element);
          run.memory.get(site, from, value);
          run.memory.combine(site, value, to, reduction);
        } else {
          run.memory.copy(site, from, to, Fill::kUndefined);
        }
        groups.landed(run, group);
      });
    });
  });
}

// plgpu.commit_smem_to_gmem_group.
void plsim_commit_group(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([](Thread& t) {
    for (int warp = 0; warp < kWarps; ++warp) {
      if (CommitGroups* groups = store_groups_of(t, warp)) groups->commit(t.run);
    }
  });
}

// plgpu.wait_smem_to_gmem: covers committed groups only, and if `read_only`, only their reads.
void plsim_wait_stores(WarpgroupBinder& b, const ir::Operation& op) {
  for (int warp = 0; warp < kWarps; ++warp) {
    b.emit([warp, pending = op.at("pending").as_int(),
            read_only = op.at("read_only").as_int() != 0](Thread& t) {
      CommitGroups* groups = store_groups_of(t, warp);
      return groups ? groups->wait(t, pending, read_only) : Flow::kNext;
    });
  }
}

// Sends a value to SMEM in the cluster, and counts on a barrier as a TMA load does.
void plsim_async_store(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([source = b.operand(0), target = b.operand(1), barrier = b.operand(2),
          reduction = reduction_of(b, op)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    Run& run = t.run;
    const View& to = t.ref(target);
    Barrier& counter = barrier_at(t, t.ref(barrier));
    const CompletionPtr done = new Completion;
    run.memory.announce(t, to, reduction ? AccessKind::kAtomic : AccessKind::kWrite,
                        Via::kAsyncStore, Reach::kInBounds, done);
    const auto kept = std::make_shared<Scratch>();
    run.actors.start_transfer(
        t, [to, done, kept, value = kept->hold(t.vector(source), source.element), site = t.site(),
            &run, &counter, &reduction, held = self(t).hold_cluster()] {
          reduction ? run.memory.combine(site, value, to, reduction) : run.memory.put(value, to);
          note_progress(run, site, counter, counter.deliver(to.packed_bytes(), done));
        });
    note_progress(run, t.site(), counter,
                  counter.arrive(t.site(), t.timeline.release(), to.packed_bytes()));
    return Flow::kNext;
  });
}

}  // namespace plsim::sim::gpu
