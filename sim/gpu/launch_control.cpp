#include "ir/verifier_rules.h"
#include "sim/gpu/engine.h"
#include "sim/gpu/ops.h"

// Cluster launch control: a running cluster takes over the work of one that has not started.
namespace plsim::sim::gpu {
namespace {

// PTX keeps the 16 bytes opaque, so this layout is plsim's.
struct Answer {
  int64_t cluster, has_succeeded;
};

void require_answer(const ir::Type& ref) {
  ir::require(ref.bytes() == sizeof(Answer), "an answer has 16 bytes");
}

void check_request(GpuThread& t) {
  const bool has_exited = std::ranges::count(t.block.cluster.blocks, 0, &Block::running) > 0;
  if (!t.failed_cancel.op && !has_exited) return;
  t.run.findings.report({t.site().op}, [&] {
    return MisusedCancel{
        t.failed_cancel.op ? std::optional(t.run.place(t.failed_cancel)) : std::nullopt,
        t.run.place(t.site())};
  });
}

void send_request(GpuThread& t, const View& result, const View& barrier) {
  check_request(t);
  Run& run = t.run;
  const CompletionPtr done = new Completion;
  std::vector<std::pair<View, Barrier*>> receivers;
  for (const Block& block : t.block.cluster.blocks) {
    const View theirs = run.buffers.moved(result, t.agent.device, block.number);
    run.memory.announce(t, theirs, AccessKind::kWrite, Via::kCancelAnswer, Reach::kInBounds, done);
    receivers.emplace_back(
        theirs, &barrier_at(t, run.buffers.moved(barrier, t.agent.device, block.number)));
  }
  run.actors.start_transfer(t, [&run, receivers, done, issuer = t.timeline.release(),
                                site = t.site(), cluster = t.hold_cluster()] {
    const std::optional<int64_t> taken = cluster->engine.cancel_cluster(cluster->device);
    Answer answer{taken.value_or(0), taken ? 1 : 0};
    bool tainted = false;
    for (const auto& [view, counter] : receivers) {
      run.memory.put({reinterpret_cast<std::byte*>(&answer), nullptr, &tainted, view.count()},
                     view);
      note_progress(run, site, *counter, counter->deliver(sizeof answer, done, issuer));
    }
  });
}

}  // namespace

// plgpu.try_cluster_cancel: every caller arrives. The last two operands say whether it has its
// barrier expect the answer, and whether it sends the request.
void plsim_try_cluster_cancel(WarpgroupBinder& b, const ir::Operation& op) {
  require_blackwell(b);
  require_answer(op.operand_type(0));
  ir::require(op.operand_type(0).space() == ir::MemorySpace::kSmem, "the answer goes to SMEM");
  b.emit([result = b.operand(0), barrier = b.operand(1), expects = b.operand(2),
          sends = b.operand(3)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    Barrier& own = barrier_at(t, t.ref(barrier));
    const int64_t bytes = t.integer(expects, "a branch") != 0 ? sizeof(Answer) : 0;
    note_progress(t.run, t.site(), own, own.arrive(t.site(), t.timeline.release(), bytes));
    if (t.integer(sends, "a branch") != 0) send_request(self(t), t.ref(result), t.ref(barrier));
    return Flow::kNext;
  });
}

// plgpu.query_cluster_cancel: the cluster's row-major position in the grid, and whether there is
// one.
void plsim_query_cluster_cancel(WarpgroupBinder& b, const ir::Operation& op) {
  require_blackwell(b);
  require_answer(op.operand_type(0));
  b.emit([ref = b.operand(0), cluster = b.result(0), flag = b.result(1)](Thread& t) {
    thread_local Scratch scratch;
    const Vector bytes = scratch.reserve(t.ref(ref).count(), t.ref(ref).element);
    t.run.memory.load(t, t.ref(ref), bytes);
    Answer answer{};
    std::memcpy(&answer, bytes.data, sizeof answer);
    t.set_integer(cluster, answer.cluster);
    t.set_integer(flag, answer.has_succeeded);
    if (*bytes.tainted) {
      const Origin origin = *std::max_element(bytes.origins, bytes.origins + bytes.count);
      *t.vector(cluster).taint() = *t.vector(flag).taint() = origin;
    } else if (answer.has_succeeded == 0) {
      *t.vector(cluster).taint() = t.run.memory.origins.trace({kNoAnswer, nullptr, t.site(), -1});
      self(t).failed_cancel = t.site();
    }
  });
}

}  // namespace plsim::sim::gpu
