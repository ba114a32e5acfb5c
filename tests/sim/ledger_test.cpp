#include "sim/debug/lineage.h"
#include "sim/launch/compile.h"
#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

TEST_CASE("a lineage is the same when the ledger has room for only a part of the launch") {
  Machine machine(semantics::chip_named("v5e"), {});
  machine.recorder = std::make_shared<trace::Recorder>();
  const auto program = compile(machine.chip(), ir_of({"v5e", R"(
    input x smem<4xi32>
    output y smem<1xi32>
    first = memref.load x @3 -> i32
    total = scf.for 0 200 1 first -> i32 do i so_far
      more = arith.addi so_far 2
      scf.yield more
    end
    memref.store total y @0)"}));
  simulate(machine, *program);
  const auto steps_with = [&](int64_t room) {
    debug::Ledger ledger(*machine.recorder->recordings().at(0), [] {});
    ledger.room = room;
    const std::vector<debug::Datum> outputs = ledger.outputs();
    const Lineage lineage = debug::lineage_of(ledger, {outputs.data(), 0});
    std::vector<std::string> texts;
    std::ranges::transform(lineage.way, std::back_inserter(texts), &Lineage::Link::what);
    texts.push_back(lineage.source);
    return texts;
  };
  const std::vector<std::string> whole = steps_with(1 << 30);
  REQUIRE(whole.size() == 203);
  CHECK(whole[1] == "arith.addi(401, 2) gives 403");
  CHECK(whole.back() == "`x[3]` was 3 when the launch began");
  CHECK(steps_with(16 << 10) == whole);
}

}  // namespace
}  // namespace plsim::sim::testing
