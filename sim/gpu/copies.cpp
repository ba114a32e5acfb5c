#include "ir/verifier_rules.h"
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

// What JAX's lowering of a copy makes of its window of GMEM.
class GmemWindow {
 public:
  explicit GmemWindow(const ir::Operation& op)
      : tiles_(op.find("tiles") ? op.at("tiles").as_ints() : ir::Shape()),
        may_be_bulk_(op.int_or("bulk", 0) != 0) {}

  View operator()(Thread& t, View view, AccessKind kind) const {
    for (size_t d = 0; d < std::min(tiles_.size(), view.axes.size()); ++d)
      view.expect_multiple(-view.axes[d].begin, tiles_[d]);
    if (may_be_bulk_ && !view.parent && view.is_dense() && !view.in_bounds())
      check_bulk_copy(t, view, kind);
    return view;
  }

 private:
  static void check_bulk_copy(Thread& t, const View& view, AccessKind kind) {
    const int64_t width = ir::storage_bytes(view.element);
    int64_t inside = view.outside ? 0 : width;
    for (const Axis& axis : view.axes)
      inside *=
          std::max<int64_t>(std::min(axis.end, axis.size) - std::max<int64_t>(axis.begin, 0), 0);
    const int64_t moved = view.offset < 0 ? 0
                                          : std::clamp<int64_t>(view.buffer->size - view.offset, 0,
                                                                view.count() * width);
    // What a load gets beyond its window's bounds is undefined anyway.
    if (moved == inside || (moved > inside && kind == AccessKind::kRead)) return;
    const Allocation& array = view.buffer->allocation;
    const auto gather = [&] {
      return SpilledCopy{array.name, moved, inside, t.run.place(t.site())};
    };
    if (t.run.findings.report({t.site().op, &array}, gather).is_error()) throw Halt();
  }

  ir::Shape tiles_;
  bool may_be_bulk_;
};

struct TmaLoad {
  const Kernel& kernel;
  Slot source, target, barrier;
  Fill fill;
  Reach reach;
  ir::Shape axes;    // of a collective copy
  bool partitioned;  // each block fetches data of its own
  bool leader_only;  // only the first block's barrier counts the bytes
  GmemWindow window;

  Flow operator()(Thread& t) const {
    if (!t.await_turn()) return Flow::kPause;
    const std::vector<int> group = kernel.blocks_along(t.agent.unit, axes);
    const int64_t rank = std::find(group.begin(), group.end(), t.agent.unit) - group.begin();
    const View from = window(t, resolved(t, t.ref(source)), AccessKind::kRead);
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
    // The thread's own arrival tells its own barrier more than this.
    const Knowledge issuer = axes.empty() ? Knowledge() : t.timeline.release();
    run.actors.start_transfer(t, [from, to, done, issuer, fill = fill, site = t.site(), &run,
                                  &counter, held = self(t).hold_cluster()] {
      run.memory.copy(site, from, to, fill);
      note_progress(run, site, counter, counter.deliver(to.packed_bytes(), done, issuer));
    });
  }
};

// The rows of a scatter are stores of their own, so one that is listed twice races with itself.
void announce_repeated_rows(Thread& t, View to) {
  std::vector<int64_t> rows = *to.taken, repeated;
  std::ranges::sort(rows);
  for (size_t i = 1; i < rows.size(); ++i) {
    if (rows[i] == rows[i - 1]) repeated.push_back(rows[i]);
  }
  if (repeated.empty()) return;
  to.axes[0].size = std::ssize(repeated);
  to.taken = std::make_shared<const std::vector<int64_t>>(std::move(repeated));
  t.run.memory.announce(t, to, AccessKind::kWrite, Via::kTma, Reach::kAnywhere,
                        new Completion{.near_miss = NearMiss::kListedTwice});
}

// Every warp of a warpgroup executes a commit or a wait, each for the stores that it issued.
CommitGroups* store_groups_of(Thread& t, size_t warp) {
  if (warp == 0) return &self(t).store_groups();
  return warp < self(t).warps.size() ? &self(t).warps[warp]->store_groups() : nullptr;
}

}  // namespace

// gmem.at[rows], for a TMA copy. The indices have no sign.
void plsim_take(WarpgroupBinder& b, const ir::Operation& op) {
  require_blackwell(b);
  ir::Type taken = op.operand_type(0);
  ir::require(taken.rank() == 2 && op.operand_type(1).rank() == 1, "takes rows of a matrix");
  taken.shape[0] = op.operand_type(1).count();
  ir::require(taken == op.result_type(), "wrong result type");
  ir::walk(b.program().kernel, [&](const ir::Operation& user) {
    ir::require(std::ranges::count(user.operands, op.results[0].get()) == 0 ||
                    user.code == ir::OpCode::plsim_tma_store ||
                    (user.code == ir::OpCode::plsim_tma_load && !user.find("collective")),
                "only a plain TMA copy can use it");
  });
  b.emit([&op, source = b.operand(0), rows = b.operand(1), result = b.result()](Thread& t) {
    (t.ref(result) = t.ref(source)).take(indices_of(t, rows, nullptr), &op);
  });
}

// plgpu.copy_gmem_to_smem: arrives at the barrier, whose phase lasts until the data has landed.
void plsim_tma_load(WarpgroupBinder& b, const ir::Operation& op) {
  const Kernel& kernel = *b.kernel;
  const std::string_view fill = op.at("fill").as_text();
  const std::string_view leader = op.find("leader") ? op.at("leader").as_text() : "";
  b.emit(TmaLoad{kernel, b.operand(0), b.operand(1), b.operand(2),
                 fill == "zeros" ? Fill::kZeros : Fill::kUndefined,
                 fill == "promise_in_bounds" ? Reach::kInBounds : Reach::kAnywhere,
                 op.find("collective") ? cluster_axes(kernel, op.at("collective")) : ir::Shape(),
                 leader == "partitioned", !leader.empty(), GmemWindow(op)});
}

// plgpu.copy_smem_to_gmem: joins the thread's open group of stores.
void plsim_tma_store(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([source = b.operand(0), target = b.operand(1), window = GmemWindow(op),
          reduction = reduction_of(b, op)](Thread& t) {
    Run& run = t.run;
    const View& from = t.ref(source);
    for_each_copy(t, window(t, t.ref(target), AccessKind::kWrite), [&](const View& to) {
      const CompletionPtr read = new Completion;
      const CompletionPtr written = new Completion;
      run.memory.announce(t, from, AccessKind::kRead, Via::kTma, Reach::kInBounds, read);
      if (to.taken) announce_repeated_rows(t, to);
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
