#include "sim/launch/op_counter.h"

#include <set>

#include "sim/launch/traffic.h"
#include "sim/launch/waste.h"
#include "sim/tpu/units.h"

namespace plsim::sim {
namespace {

using ir::OpCode;

// The vector that an op works through on the vector unit, if it does.
const ir::Type* vector_work(const ir::Operation& op) {
  const ir::OpInfo& row = ir::info(op.code);
  const bool reduces =
      row.numerics == ir::Numerics::kReduction || row.numerics == ir::Numerics::kArgReduction;
  const bool computes =
      ir::is_elementwise(op.code) || op.code == OpCode::arith_select || op.code == OpCode::tpu_sort;
  if (!reduces && !computes) return nullptr;
  const ir::Type& type = reduces ? op.operand_type(0) : op.operands.back()->type;
  return type.kind == ir::Type::Kind::kVector && type.rank() > 0 ? &type : nullptr;
}

// A semaphore or a barrier, or with no buffer one of the thread's own queues.
using Awaited = std::pair<const Buffer*, int64_t>;

std::optional<Awaited> queue_of(const ir::Operation& op) {
  const bool leaves_some = op.int_or("pending", 0) != 0;
  if (op.code == OpCode::plsim_wgmma || (op.code == OpCode::plsim_wait_wgmma && !leaves_some))
    return Awaited{nullptr, 0};
  if (op.code == OpCode::plsim_tma_store || (op.code == OpCode::plsim_wait_stores && !leaves_some))
    return Awaited{nullptr, 1};
  return std::nullopt;
}

class OpCounter final : public Observer {
 public:
  explicit OpCounter(Run& run) : run_(run), original_(run.code) {
    std::set<const ir::Operation*> begun;
    for (size_t i = 0; i < run.program.code.size(); ++i) {
      const ir::Operation& op = *original_[i].op;
      plans_.push_back(begun.insert(&op).second ? plan_for(op) : Plan{&run.tally.by_op[&op]});
      code_.push_back({[this, i](Thread& thread) { return execute(thread, i); }, &op});
    }
    run.code = code_.data();
  }

  void on_access(const Access& access) override {
    if (!access.view.buffer->data) return;
    OpCounts& counts = run_.tally.by_op[access.site.op];
    const bool is_read = access.kind == AccessKind::kRead;
    const bool is_product = access.via == Via::kTensorCore || access.via == Via::kTcgen05Mma;
    if (access.has_transfer() && !is_product) {
      if (!is_read) counts.bytes_copied += access.view.packed_bytes();
    } else if (access.view.buffer->allocation.space != ir::MemorySpace::kRegisters) {
      (is_read ? counts.bytes_loaded : counts.bytes_stored) += bytes_touched(access.footprint);
      counts.bank_conflicts += bank_conflicts(*access.site.op, access.view);
    }
  }

  void on_completion(const Transfer& transfer) override {
    take_flops(run_.tally.by_op[transfer.site.op]);
  }

 private:
  // Only the first instruction of an op has more than `counts`.
  struct Plan {
    OpCounts* counts;
    OpCounts each;
    bool is_branch = false, works = false, starts = false, waits = false;
    std::vector<Slot> gates;
    std::optional<Awaited> queue;
  };

  Plan plan_for(const ir::Operation& op) const {
    const Program& program = run_.program;
    Plan plan{&run_.tally.by_op[&op], {.runs = 1}, op.code == OpCode::scf_if};
    if (const ir::Type* type = vector_work(op)) {
      plan.each.vector_elements = type->count();
      if (program.chip.is_tpu() && !is_on_subcore(op))
        plan.each.vector_padding = unused_lanes(*type);
    }
    if (op.code == OpCode::tpu_matmul) plan.each.matmul_padding = mxu_padding(program.chip, op);
    const ir::Effects& effects = op.effects();
    plan.works = vector_work(op) || ir::info(op.code).numerics == ir::Numerics::kMatrixUnit;
    plan.queue = queue_of(op);
    plan.starts = effects.writes != 0 && (effects.signals != 0 || plan.queue);
    plan.waits = !plan.starts && (effects.awaits != 0 || plan.queue);
    for (const ir::Value* ref : op.refs_in(plan.starts ? effects.signals : effects.awaits))
      plan.gates.push_back(program.slots.at(ref));
    return plan;
  }

  static bool is_on_subcore(const ir::Operation& op) {
    if (op.code != OpCode::func_func) return op.parent && is_on_subcore(*op.parent);
    return tpu::kind_of(op) != tpu::CoreKind::kTensor;
  }

  Flow execute(Thread& thread, size_t position) {
    const Flow flow = original_[position].step(thread);
    if (flow == Flow::kPause) return flow;
    const Plan& plan = plans_[position];
    take_flops(*plan.counts);
    if (plan.each.runs == 0) return flow;
    *plan.counts += plan.each;
    if (plan.is_branch)
      ++(flow == Flow::kNext ? plan.counts->branches_taken : plan.counts->branches_skipped);
    if (plan.works && !just_started_.empty()) just_started_.erase(thread.id);
    if (plan.starts || plan.waits) follow_transfers(thread, plan);
    return flow;
  }

  void follow_transfers(const Thread& thread, const Plan& plan) {
    std::set<Awaited>& started = just_started_[thread.id];
    std::vector<Awaited> named;
    if (plan.queue) named.push_back(*plan.queue);
    for (const Slot& gate : plan.gates)
      named.emplace_back(thread.ref(gate).buffer, thread.ref(gate).offset);
    if (plan.starts) return started.insert(named.begin(), named.end());
    size_t met = 0;
    for (const Awaited& each : named) met += started.erase(each);
    plan.counts->immediate_waits += met > 0 ? 1 : 0;
  }

  void take_flops(OpCounts& counts) {
    const int64_t total = run_.tally.counters.matmul_flops;
    counts.matmul_flops += total - std::exchange(flops_taken_, total);
  }

  Run& run_;
  const Instruction* original_;
  std::vector<Instruction> code_;
  std::vector<Plan> plans_;
  int64_t flops_taken_ = 0;
  // By thread: what it has started since it last worked on a vector.
  std::unordered_map<uint64_t, std::set<Awaited>> just_started_;
};

}  // namespace

void count_ops(Run& run) { run.attach(std::make_unique<OpCounter>(run)); }

}  // namespace plsim::sim
