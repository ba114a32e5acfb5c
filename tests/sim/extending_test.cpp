// A new kind of core needs nothing of Run, the scheduler or the checks.

#include "sim/exec/binder.h"
#include "sim/launch/compile.h"
#include "sim/ops/ops.h"
#include "sim/ops/semaphores.h"
#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

class Helper final : public Engine, Thread {
 public:
  Helper(Run& run, uint8_t part) : Thread(run, mix(part, 1), {.unit = 0, .part = part}) {}

  void start() override { Thread::start(); }
  void finish() override {}
  Buffer& unit_buffer(const Allocation&, int, int) override { throw Unsupported("it has none"); }
  std::string describe(const Agent&) const override { return "the helper"; }
  ir::Shape grid_index(const Agent&) const override { return {}; }

 private:
  void on_exit() override {}
};

class HelperBinder final : public Binder {
 public:
  using Binder::Binder;

 private:
  bool define(const ir::Operation& op) override { return define_common_op(*this, op); }
};

// Beside the TensorCore, a helper scatters sevens to `indices` of the output, and then signals.
Simulated simulate_with_helper(const ir::Shape& indices, Twin twin) {
  Machine machine(semantics::chip_named("v5e"), {});
  const auto program = compile(machine.chip(), ir_of({"v5e", R"(
    output y smem<4xi32>
    scratch done semaphore_mem<sem>
    memref.store 1 y @1
  + tpu.sem_wait done 1
    v = memref.load y @3 -> i32
  - tpu.sem_wait done 1
    memref.store v y @2)"},
                                                     twin));
  const Allocation& done = *std::ranges::find(program->allocations, "done", &Allocation::name);
  HelperBinder binder(*program);
  const Slot sevens =
      binder.temporary({ir::Type::Kind::kVector, ir::ElementType::kI32, {std::ssize(indices)}});
  binder.emit([&](Thread& t) {
    View view(t.run.buffers.at(*program->outputs()[0], t.agent));
    view.take(indices, nullptr);
    std::fill_n(reinterpret_cast<int32_t*>(t.data(sevens)), sevens.count, 7);
    t.tainted(sevens) = false;
    t.run.memory.store(t, t.vector(sevens), view);
    const Epoch epoch = t.timeline.now();
    signal(t, t.run.buffers.at(done, t.agent).semaphores[0], 1, epoch, t.timeline.release());
    return Flow::kDone;
  });
  binder.part().make_engine = [part = binder.part_index](Run& run) {
    return std::make_unique<Helper>(run, part);
  };
  return simulate(machine, *program);
}

TEST_CASE("two kinds of core share a launch") {
  const Simulated simulated = simulate_with_helper({3, 0}, Twin::kFixed);
  CHECK_FALSE(simulated.record.failed());
  CHECK(simulated.output() == Words{7, 1, 7, 7});
}

TEST_CASE("a list of indices races exactly where it points") {
  const Finding finding = simulate_with_helper({3, 0}, Twin::kBuggy).record.findings.at(0);
  const Race race = std::any_cast<Race>(finding.facts);
  CHECK(text_of(race.elements) == "`y[3]`");
  CHECK(std::set{race.earlier.place.who, race.later.place.who} ==
        std::set<std::string>{"TensorCore", "the helper"});
}

TEST_CASE("a listed index can be out of bounds") {
  const Finding finding = simulate_with_helper({3, 4, 0}, Twin::kFixed).record.findings.at(0);
  CHECK(std::any_cast<AccessOutsideRef>(finding.facts).first == 4);
}

TEST_CASE("an op that does more than its row declares is plsim's fault, not the kernel's") {
  Machine machine(semantics::chip_named("v5e"), {});
  const auto program = compile(machine.chip(), ir_of({"v5e", R"(
    output y smem<1xi32>
    me = tpu.device_id -> i32
    memref.store me y @0)"}));
  const auto is_of = [&](ir::OpCode code) {
    return std::ranges::find(program->code, code,
                             [](const Instruction& each) { return each.op->code; });
  };
  is_of(ir::OpCode::memref_store)->op = is_of(ir::OpCode::tpu_device_id)->op;
  const LaunchRecord record = simulate(machine, *program).record;
  REQUIRE(record.outcome() == Outcome::kInternalError);
  CHECK_THAT(record.refusal.value_or(Refusal()).reason,
             ContainsSubstring("tpu.device_id makes an access that its row does not declare") &&
                 ContainsSubstring("bug in plsim"));
}

}  // namespace
}  // namespace plsim::sim::testing
