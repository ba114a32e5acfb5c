#include "sim/launch/compile.h"
#include "sim/report/render.h"
#include "sketch.h"
#include "testing.h"
#include "thread_count.h"

namespace plsim::sim::testing {
namespace {

constexpr int kSteps = 6;
constexpr int kBlock = 32768;

// `body` makes `w` of the loaded block `v`. The maps are those of `x` and `y`.
Sketch pipeline(const std::string& maps, int output_blocks, const std::string& body) {
  const std::string block = std::to_string(kBlock);
  const auto array = [](int blocks) {
    return "[memref<" + std::to_string(blocks * kBlock) + "xi32>]";
  };
  const auto window = [&](const std::string& map) {
    return "{window_bounds = array<i64: " + block + ">, transform_indices = @" + map + "}";
  };
  return {"v5e",
          R"(
    input x vmem<32768xi32>
    output y vmem<32768xi32>
    scratch total vmem<32768xi32>
    )" + maps +
              "\nv = vector.load x @0 -> vector<32768xi32>\n" + body,
          "iteration_bounds = array<i64: " + std::to_string(kSteps) +
              ">, plsim.inputs = " + array(kSteps) + ", plsim.outputs = " + array(output_blocks) +
              ", window_params = [" + window("map0") + ", " + window("map1") + "]"};
}

// Runs it on one host thread and on several, and returns whether the shares stood.
bool is_shared_alike(const Sketch& sketch) {
  const auto run = [&](int threads) {
    const ThreadCount count(threads);
    Machine machine(semantics::chip_named("v5e"), {.echo = false});
    const auto program = compile(machine.chip(), ir_of(sketch));
    REQUIRE(program->most_shares > 2);
    Simulated simulated = simulate(machine, *program);
    return std::pair(std::move(simulated), !program->has_dependent_steps);
  };
  const auto findings_of = [](const Simulated& simulated) {
    std::string text;
    for (const Finding& finding : simulated.record.findings) text += render(finding);
    return text;
  };
  const Simulated alone = run(1).first;
  bool has_stood = true;
  for (const int threads : {2, 3}) {
    const auto [shared, stood] = run(threads);
    CHECK((shared.outputs == alone.outputs));
    CHECK(shared.record.counters == alone.record.counters);
    CHECK(findings_of(shared) == findings_of(alone));
    has_stood &= stood;
  }
  return has_stood;
}

const std::string kDouble = "w = arith.addi v v\nvector.store w y @0";

TEST_CASE("independent steps give the same outputs and counts in shares") {
  CHECK(is_shared_alike(pipeline("map step\nmap step", kSteps, kDouble)));
  CHECK(is_shared_alike(pipeline("map half\nmap step", kSteps, kDouble)));
}

TEST_CASE("steps that hand on scratch are not shared") {
  CHECK_FALSE(is_shared_alike(pipeline("map step\nmap step", kSteps, R"(
    is_first = arith.cmpi step 0 {predicate = 0} -> i1
    scf.if is_first do
      vector.store v total @0
    else
    end
    before = vector.load total @0 -> vector<32768xi32>
    w = arith.addi before v
    vector.store w total @0
    vector.store w y @0)")));
}

TEST_CASE("steps that write one block, or leave one out, are not shared") {
  CHECK_FALSE(is_shared_alike(pipeline("map step\nmap half", kSteps / 2, kDouble)));
  CHECK_FALSE(is_shared_alike(pipeline("map step\nmap odd", 2, kDouble)));
  CHECK_FALSE(is_shared_alike(pipeline("map step\nmap step", kSteps + 1, kDouble)));
}

TEST_CASE("steps are not shared if a label depends on what they hand on") {
  CHECK_FALSE(is_shared_alike(pipeline("map step\nmap step", kSteps, R"(
    before = vector.load total @0 -> vector<32768xi32>
    quotient = arith.divsi v before
    vector.store quotient total @0
    vector.store v y @0)")));
}

TEST_CASE("steps are not shared if a promise is about what they hand on") {
  CHECK_FALSE(is_shared_alike(pipeline("map step\nmap step", kSteps, R"(
    before = memref.load total @0 -> i32
    promised = tpu.assume_multiple before {multiple = 8}
    memref.store step total @0
    vector.store v y @0)")));
}

TEST_CASE("a finding in the last share is that of the whole launch") {
  CHECK_FALSE(is_shared_alike(pipeline("map step\nmap step", kSteps, R"(
    vector.store v y @0
    is_last = arith.cmpi step 5 {predicate = 0} -> i1
    scf.if is_last do
      unset = vector.load total @0 -> vector<32768xi32>
      vector.store unset y @0
    else
    end)")));
}

}  // namespace
}  // namespace plsim::sim::testing
