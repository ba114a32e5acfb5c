// Each check has a buggy kernel and a fixed twin.

#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

TEST_CASE("race: a read before the DMA's wait") {
  check_twins({"v5e", R"(
    input x hbm<4xi32>
    output y vmem<4xi32>
    scratch s vmem<4xi32>
    scratch d semaphore_mem<dma>
    tpu.enqueue_dma x | | s | d !
  + tpu.wait_dma2 d x s
    v = vector.load s @0 -> vector<4xi32> !
  - tpu.wait_dma2 d x s
    vector.store v y @0)"},
              Kind::kRace);
}

TEST_CASE("race: one wait for two DMAs that share a semaphore") {
  check_twins({"v5e", R"(
    input x hbm<4xi32>
    output y vmem<4xi32>
    scratch s vmem<4xi32>
    scratch other vmem<4xi32>
    scratch d semaphore_mem<dma>
    tpu.enqueue_dma x | | s | d !
    tpu.enqueue_dma x | | other | d
    tpu.wait_dma2 d x s
  + tpu.wait_dma2 d x other
    v = vector.load s @0 -> vector<4xi32> !
  - tpu.wait_dma2 d x other
    vector.store v y @0)"},
              Kind::kRace);
}

TEST_CASE("race: a DMA outlives the scope of its buffer") {
  check_twins({"v5e", R"(
    input x hbm<4xi32>
    output y smem<1xi32>
    scratch d semaphore_mem<dma>
    memref.store 0 y @0
    tpu.region do !
      s = memref.alloca -> vmem<4xi32>
      tpu.enqueue_dma x | | s | d !
  +   tpu.wait_dma2 d x x
    end
  - tpu.wait_dma2 d x x)"},
              Kind::kRace);
}

TEST_CASE("race: a peer's DMA may come before the kernel starts") {
  check_twins({"v5e", R"(
    input x hbm<2xi32>
    output y hbm<2xi32>
    scratch sent semaphore_mem<dma>
    scratch received semaphore_mem<dma>
    me = tpu.device_id -> i32
    peer = arith.xori me 1
    b = tpu.sem_barrier -> semaphore_mem<sem>
  + tpu.sem_signal b 1 peer
  + tpu.sem_wait b 1
    tpu.enqueue_dma x | sent | y | received | peer !
    tpu.wait_dma2 sent y x
    tpu.wait_dma2 received x y)",
               R"(plsim.devices = 2, plsim.entry = "custom")"},
              Kind::kRace);
}

TEST_CASE("race: TMA reads SMEM with no fence") {
  check_twins({"h100", R"(
    input x gmem<4xi32>
    output y gmem<4xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<4xi32>
    v = plsim.load x -> vector<4xi32>
    plsim.store v s !
  + plsim.commit_smem
    plsim.tma_store s y !
    plsim.commit_group
    plsim.wait_stores {pending = 0, read_only = true})"},
              Kind::kRace);
}

TEST_CASE("race: a block exits while TMA reads its SMEM") {
  check_twins({"h100", R"(
    input x gmem<4xi32>
    output y gmem<4xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<4xi32>
    v = plsim.load x -> vector<4xi32>
    plsim.store v s
    plsim.commit_smem
    plsim.tma_store s y !
    plsim.commit_group
  + plsim.wait_stores {pending = 0, read_only = true})"},
              Kind::kRace);
}

TEST_CASE("race: a wait whose scope leaves out the other device") {
  check_twins({"h100", R"(
    input x gmem<1xi32>
    output y gmem<1xi32>
    flag = plsim.alloc {name = "flag", owner = "device"} -> gmem<sem>
    me = tpu.device_id -> i32
    peer = arith.xori me 1
    their_y = plsim.remote y peer
    their_flag = plsim.remote flag peer
    v = plsim.load x -> vector<1xi32>
    plsim.store v their_y !
    plsim.semaphore_signal their_flag 1 {scope = "sys"}
  - plsim.semaphore_wait flag 1 {scope = "gpu", decrement = true} !
  + plsim.semaphore_wait flag 1 {scope = "sys", decrement = true}
    plsim.store v y !)",
               "plsim.devices = 2"},
              Kind::kRace);
}

TEST_CASE("deadlock: a wait for more than is signalled") {
  check_twins({"v5e", R"(
    output y smem<1xi32>
    scratch s semaphore_mem<sem>
    memref.store 0 y @0
    tpu.sem_signal s 1 !
  + tpu.sem_signal s 1
    tpu.sem_wait s 2 !)"},
              Kind::kDeadlock);
}

TEST_CASE("out of bounds: one past the end, behind a select") {
  check_twins({"v5e", R"(
    input x smem<4xi32>
    output y smem<1xi32>
  - v = memref.load x @4 -> i32 !
  + v = memref.load x @3 -> i32
    never = arith.trunci 0 -> i1
    picked = arith.select never v 0 -> i32
    memref.store picked y @0)"},
              Kind::kOutOfBounds);
}

TEST_CASE("uninitialized: zero times garbage reaches an output") {
  check_twins({"v5e", R"(
    output y smem<1xi32>
    scratch s smem<1xi32>
  + memref.store 1 s @0
    v = memref.load s @0 -> i32 !
    zero = arith.muli v 0
    memref.store zero y @0)"},
              Kind::kUninitialized);
}

TEST_CASE("uninitialized: garbage decides a branch") {
  check_twins({"v5e", R"(
    output y smem<1xi32>
    scratch s smem<1xi32>
    memref.store 0 y @0
  + memref.store 1 s @0
    v = memref.load s @0 -> i32 !
    odd = arith.trunci v -> i1
    scf.if odd do !
      memref.store 1 y @0
    else
    end)"},
              Kind::kUninitialized);
}

TEST_CASE("uninitialized: findings about two buffers stay apart") {
  const LaunchRecord record = simulate({"v5e", R"(
    output y0 smem<1xi32>
    output y1 smem<1xi32>)"})
                                  .record;
  REQUIRE(record.findings.size() == 2);
  CHECK(record.findings[1].buffer == "y1");
}

TEST_CASE("semaphore leak: a signal that nothing takes") {
  check_twins({"v5e", R"(
    output y smem<1xi32>
    scratch s semaphore_mem<sem>
    memref.store 0 y @0
    tpu.sem_signal s 1 !
  + tpu.sem_wait s 1)"},
              Kind::kSemaphoreLeak);
}

TEST_CASE("misaligned: a false promise, even if its result is unused") {
  check_twins({"v5e", R"(
    output y smem<1xi32>
    memref.store 0 y @0
  - v = tpu.assume_multiple 12 {multiple = 8} !
  + v = tpu.assume_multiple 16 {multiple = 8})"},
              Kind::kMisaligned);
}

TEST_CASE("misaligned: TMA from the middle of 16 bytes") {
  check_twins({"h100", R"(
    input x gmem<8xi32>
    output y gmem<4xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<4xi32>
    b = plsim.alloc {name = "b", owner = "block"} -> smem<barrier>
  - part = plsim.slice x 2 {strides = [1]} -> gmem<4xi32>
  + part = plsim.slice x 4 {strides = [1]} -> gmem<4xi32>
    plsim.tma_load part s b {fill = "zeros"} !
    plsim.barrier_wait b
    v = plsim.load s -> vector<4xi32>
    plsim.store v y)"},
              Kind::kMisaligned);
}

TEST_CASE("memory limit: padding to whole tiles counts") {
  check_twins({"v5e", R"(
    output y smem<1xi32>
  - scratch s vmem<1024x1xi32>
  + scratch s vmem<8x128xi32>
    memref.store 0 y @0)",
               "plsim.vmem_limit = 65536"},
              Kind::kMemoryLimit);
}

TEST_CASE("block revisit: an index map comes back") {
  check_twins(
      {"v5e", R"(
    output y vmem<1xi32>
  - map odd
  + map half
    v = vector.broadcast step -> vector<1xi32>
    vector.store v y @0)",
       R"(iteration_bounds = array<i64: 4>, plsim.inputs = [], plsim.outputs = [memref<2xi32>],
    window_params = [{window_bounds = array<i64: 1>, transform_indices = @map0}])"},
      Kind::kBlockRevisit);
}

TEST_CASE("barrier misuse: a phase is overtaken") {
  check_twins({"h100", R"(
    output y gmem<i32>
    plsim.store 0 y
    b = plsim.alloc {name = "b", owner = "block"} -> smem<barrier>
    plsim.barrier_arrive b
  + plsim.barrier_wait b
    plsim.barrier_arrive b !
  - plsim.barrier_wait b !
  + plsim.barrier_wait b)"},
              Kind::kBarrierMisuse);
}

TEST_CASE("schedule dependent: a count that is read before all have signalled") {
  check_twins({"h100", R"(
    output y gmem<4xi32>
    s = plsim.alloc {name = "s", owner = "device"} -> gmem<sem>
    block = plsim.index {of = "grid", axis = 0} -> i32
    plsim.semaphore_signal s 1 {scope = "gpu"}
  + plsim.semaphore_wait s 4 {scope = "gpu", decrement = false}
    count = tpu.sem_read s -> i32
    v = vector.broadcast count -> vector<1xi32>
    mine = plsim.slice y block {strides = [1]} -> gmem<1xi32>
    plsim.store v mine)",
               "plsim.grid = [4]"},
              Kind::kScheduleDependent, {.schedules = 20});
}

TEST_CASE("assertion: a condition is false") {
  check_twins({"v5e", R"(
    output y smem<1xi32>
    memref.store 0 y @0
  - holds = arith.trunci 0 -> i1
  + holds = arith.trunci 1 -> i1
    cf.assert holds {msg = "no"} !)"},
              Kind::kAssertion);
}

}  // namespace
}  // namespace plsim::sim::testing
