// Schedules that c0a8e73 gave. Every later version must take the same turns under them.

#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

const Sketch kEarlyForward{"v5p", R"(
    input x hbm<2xi32>
    output y hbm<2xi32>
    scratch s vmem<2xi32>
    scratch sent semaphore_mem<dma>
    scratch received semaphore_mem<dma>
    me = tpu.device_id -> i32
    next = arith.addi me 1
    right = arith.remsi next 3
    tpu.enqueue_dma x | sent | s | received | right
    tpu.enqueue_dma s | | y | sent
    tpu.wait_dma2 sent y x
    tpu.wait_dma2 sent y x
    tpu.wait_dma2 received x y)",
                           "plsim.devices = 3"};

const Sketch kOneOutputForAll{"h100", R"(
    input x gmem<4xi32>
    output y gmem<4xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<4xi32>
    b = plsim.alloc {name = "b", owner = "block"} -> smem<barrier>
    plsim.tma_load x s b {fill = "zeros"}
    plsim.barrier_wait b
    plsim.warps do
      v = plsim.load s -> vector<4xi32>
      plsim.atomic v y {kind = "add"}
    end
    plsim.tma_store s y
    plsim.commit_group
    plsim.wait_stores {pending = 0, read_only = true})",
                              "plsim.grid = [3]"};

void check_replays(const Sketch& sketch, std::initializer_list<const char*> schedules) {
  for (const char* schedule : schedules) {
    const LaunchRecord record =
        simulate(sketch, Twin::kBuggy, {.replay = Schedule::parse(schedule)}).record;
    CAPTURE(schedule);
    REQUIRE(record.replayed);
    CHECK(record.findings.at(0).kind == Kind::kRace);
  }
}

TEST_CASE("schedules of version 1 replay on a TPU") {
  check_replays(kEarlyForward,
                {"v1.702d29a9.0.random.5.4a8a88b1", "v1.702d29a9.0.priority.5.f6daf783",
                 "v1.702d29a9.0.earliest.5.9cbd7025", "v1.702d29a9.0.latest.5.4a8a88b1",
                 "v1.702d29a9.0.lockstep.5.36d212f0", "v1.702d29a9.0.path..5907618e"});
}

TEST_CASE("schedules of version 1 replay on a GPU") {
  check_replays(kOneOutputForAll,
                {"v1.702d29a9.0.random.5.8ba2f8e3", "v1.702d29a9.0.priority.5.70e7de00",
                 "v1.702d29a9.0.earliest.5.64044017", "v1.702d29a9.0.latest.5.23978753",
                 "v1.702d29a9.0.lockstep.5.a2209ac6", "v1.702d29a9.0.path..2eaf28d0"});
}

}  // namespace
}  // namespace plsim::sim::testing
