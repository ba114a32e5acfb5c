#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

TEST_CASE("tpu.vector_store leaves what its mask leaves out") {
  CHECK(output_of({"v5e", R"(
    input x vmem<4xi32>
    output y vmem<4xi32>
    v = vector.load x @0 -> vector<4xi32>
    nines = vector.broadcast 9 -> vector<4xi32>
    tpu.vector_store nines | y | @0 |
    odd = arith.trunci v -> vector<4xi1>
    tpu.vector_store v | y | @0 | odd)"}) == Words{9, 1, 9, 3});
}

TEST_CASE("strided loads and stores step over rows") {
  const Simulated simulated = simulate({"v5e", R"(
    input x vmem<4x128xi32>
    output y vmem<4x128xi32>
    even = tpu.strided_load x @0 @0 {strides = array<i32: 2, 1>} -> vector<2x128xi32>
    odd = tpu.strided_load x @1 @0 {strides = array<i32: 2, 1>} -> vector<2x128xi32>
    tpu.strided_store even y @1 @0 {strides = array<i32: 2, 1>}
    tpu.strided_store odd y @0 @0 {strides = array<i32: 2, 1>})"});
  CHECK(simulated.record.findings.empty());
  for (int i = 0; i < 512; ++i) REQUIRE(simulated.output()[i] == (i ^ 128));
}

TEST_CASE("a remote DMA lands on the device that it names") {
  const Simulated simulated = simulate({"v5e", R"(
    input x hbm<2xi32>
    output y hbm<2xi32>
    scratch sent semaphore_mem<dma>
    scratch received semaphore_mem<dma>
    me = tpu.device_id -> i32
    next = arith.addi me 1
    right = arith.remsi next 3
    tpu.enqueue_dma x | sent | y | received | right
    tpu.wait_dma2 sent y x
    tpu.wait_dma2 received x y)",
                                        "plsim.devices = 3"});
  CHECK(simulated.record.findings.empty());
  CHECK(simulated.outputs == std::vector<std::vector<Words>>{{{200, 201}}, {{0, 1}}, {{100, 101}}});
}

TEST_CASE("a semaphore counts signals, and a wait takes its amount") {
  CHECK(output_of({"v5e", R"(
    output y smem<1xi32>
    tpu.region do
      s = tpu.sem_alloc -> semaphore_mem<sem>
      tpu.sem_signal s 5
      tpu.sem_wait s 2
      left = tpu.sem_read s -> i32
      memref.store left y @0
      tpu.sem_wait s 3
    end)"}) == Words{3});
}

TEST_CASE("the pipeline moves each window's block at each step") {
  CHECK(output_of({"v5e", R"(
    input x vmem<2xi32>
    output y vmem<2xi32>
    map odd
    map step
    v = vector.load x @0 -> vector<2xi32>
    vector.store v y @0)",
                   R"(iteration_bounds = array<i64: 3>, plsim.inputs = [memref<4xi32>],
    plsim.outputs = [memref<6xi32>], window_params = [
    {window_bounds = array<i64: 2>, transform_indices = @map0},
    {window_bounds = array<i64: 2>, transform_indices = @map1}])"}) == Words{0, 1, 2, 3, 0, 1});
}

TEST_CASE("a seed restarts the random bits, and an unused draw still moves them on") {
  const Words bits = output_of({"v4", R"(
    output y vmem<24x128xi32>
    tpu.prng_set_seed_32 7
    first = tpu.prng_random_bits -> vector<8x128xi32>
    second = tpu.prng_random_bits -> vector<8x128xi32>
    tpu.prng_set_seed_32 7
    unused = tpu.prng_random_bits -> vector<8x128xi32>
    again = tpu.prng_random_bits -> vector<8x128xi32>
    vector.store first y @0 @0
    vector.store second y @8 @0
    vector.store again y @16 @0)"});
  CHECK(std::equal(&bits[1024], &bits[2048], &bits[2048]));
  CHECK_FALSE(std::equal(bits.data(), &bits[1024], &bits[1024]));
}

TEST_CASE("tpu.log fills in its operands") {
  CHECK(simulate({"v5e", R"(
    output y smem<1xi32>
    tpu.log -1 -1 {tag = "$s0 or $u1", formatted = true}
    memref.store 0 y @0)"})
            .record.printed == "-1 or 4294967295\n");
}

}  // namespace
}  // namespace plsim::sim::testing
