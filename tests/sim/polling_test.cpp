#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

// Each block spins until all those before it have signalled.
Sketch taking_turns(int blocks) {
  return {"h100", R"(
    output y gmem<i32>
    s = plsim.alloc {name = "s", owner = "device"} -> gmem<sem>
    block = plsim.index {of = "grid", axis = 0} -> i32
  - turn = arith.addi block 1
  + turn = arith.addi block 0
    seen = scf.while 0 -> i32 do count !
      early = arith.cmpi count turn {predicate = 2} -> i1
      scf.condition early count
    else unused
      now = tpu.sem_read s -> i32
      scf.yield now
    end
    plsim.store block y
    plsim.semaphore_signal s 1 {scope = "gpu"})",
          "plsim.grid = [" + std::to_string(blocks) + "]"};
}

// It counts its tries, and in the fixed twin it gives up.
const Sketch kCountingTries{"v5e", R"(
    output y smem<1xi32>
    scratch s semaphore_mem<sem>
    total = scf.while 0 -> i32 do tries !
      count = tpu.sem_read s -> i32
      closed = arith.cmpi count 0 {predicate = 0} -> i1
      patient = arith.cmpi tries 1100000 {predicate = 2} -> i1
  -   goes_on = arith.andi closed closed
  +   goes_on = arith.andi closed patient
      scf.condition goes_on tries
    else so_far
      more = arith.addi so_far 1
      scf.yield more
    end
    memref.store total y @0)"};

TEST_CASE("a few blocks spin until their turn") {
  CHECK(simulate(taking_turns(5)).record.findings.empty());
  CHECK(simulate(taking_turns(5), Twin::kBuggy).record.findings.at(0).kind == Kind::kDeadlock);
}

TEST_CASE("all resident blocks can spin until their turn", "[large]") {
  const LaunchRecord record = simulate(taking_turns(1584)).record;
  CHECK(record.findings.empty());
  CHECK(record.counters.signals == 1584);
}

TEST_CASE("pollers whose turn never comes are a deadlock, at any size", "[large]") {
  const int blocks = GENERATE(1, 1584);
  const Finding finding = simulate(taking_turns(blocks), Twin::kBuggy).record.findings.at(0);
  CHECK(std::any_cast<Deadlock>(finding.facts).threads == static_cast<size_t>(blocks));
}

TEST_CASE("a count of tries is no way out of a loop, unless the loop looks at it", "[large]") {
  CHECK(output_of(kCountingTries) == Words{1'100'000});
  const Finding stuck = simulate(kCountingTries, Twin::kBuggy).record.findings.at(0);
  CHECK(std::any_cast<Deadlock>(stuck.facts).has_pollers);
  const Finding cut_off =
      simulate(kCountingTries, Twin::kFixed, {.max_steps = 1'000'000}).record.findings.at(0);
  CHECK(std::any_cast<EndlessLoop>(cut_off.facts).polls);
}

TEST_CASE("many short polling loops are no deadlock, though they add up", "[large]") {
  const Sketch sketch{"h100", R"(
    s = plsim.alloc {name = "s", owner = "device"} -> gmem<sem>
    total = scf.while 0 -> i32 do tries !
      count = tpu.sem_read s -> i32
      closed = arith.cmpi count 0 {predicate = 0} -> i1
      patient = arith.cmpi tries 3000 {predicate = 2} -> i1
      goes_on = arith.andi closed patient
      scf.condition goes_on tries
    else so_far
      more = arith.addi so_far 1
      scf.yield more
    end)",
                      "plsim.grid = [500]"};
  CHECK(simulate(sketch).record.outcome() == Outcome::kClean);
  const LaunchRecord cut_off = simulate(sketch, Twin::kFixed, {.max_steps = 100'000}).record;
  CHECK(cut_off.outcome() == Outcome::kUnsupported);
}

TEST_CASE("a crowd of pollers costs a few tries each, and its schedule replays") {
  constexpr int kBlocks = 200;
  const LaunchRecord record = simulate(taking_turns(kBlocks)).record;
  CHECK(record.findings.empty());
  CHECK(record.counters.ops < 100 * kBlocks);

  Sketch racy = taking_turns(kBlocks);
  racy.text += "\nplsim.store block y";
  const std::string schedule = simulate(racy).record.findings.at(0).schedule;
  REQUIRE(Schedule::parse(schedule).is_lazy);
  const LaunchRecord again =
      simulate(racy, Twin::kFixed, {.replay = Schedule::parse(schedule)}).record;
  CHECK(again.replayed);
  CHECK(again.findings.at(0).schedule == schedule);
}

TEST_CASE("stored schedules of deadlocks among pollers replay", "[large]") {
  for (const auto& [sketch, schedule] :
       {std::pair(taking_turns(3), "v1.702d29a9.0.random.0.9bced8ef"),
        std::pair(taking_turns(600), "v1.702d29a9.0.random.0.3b69e0cd"),
        std::pair(kCountingTries, "v1.702d29a9.0.random.0.542f11d2")}) {
    const LaunchRecord record =
        simulate(sketch, Twin::kBuggy, {.replay = Schedule::parse(schedule)}).record;
    REQUIRE(record.replayed);
    CHECK(record.findings.at(0).kind == Kind::kDeadlock);
  }
}

}  // namespace
}  // namespace plsim::sim::testing
