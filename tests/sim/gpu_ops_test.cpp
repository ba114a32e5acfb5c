#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

TEST_CASE("each block stores where its index says") {
  CHECK(output_of({"h100", R"(
    output y gmem<3xi32>
    block = plsim.index {of = "grid", axis = 0} -> i32
    mine = plsim.slice y block {strides = [1]} -> gmem<1xi32>
    v = vector.broadcast block -> vector<1xi32>
    plsim.store v mine)",
                   "plsim.grid = [3]"}) == Words{0, 1, 2});
}

TEST_CASE("TMA loads, stores and reduces") {
  CHECK(output_of({"h100", R"(
    input x gmem<4xi32>
    output y gmem<4xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<4xi32>
    b = plsim.alloc {name = "b", owner = "block"} -> smem<barrier>
    tail = plsim.slice x 0 {strides = [1]} -> gmem<4xi32>
    plsim.tma_load tail s b {fill = "zeros"}
    plsim.barrier_wait b
    plsim.tma_store s y
    plsim.commit_group
    plsim.wait_stores {pending = 0, read_only = false}
    plsim.tma_store s y {kind = "add"}
    plsim.commit_group
    plsim.wait_stores {pending = 0, read_only = true})"}) == Words{0, 2, 4, 6});
}

TEST_CASE("tcgen05 multiplies what a copy has brought, with no wait between them") {
  CHECK(output_of({"b200", R"(
    output y gmem<1x2xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<1x2xi8>
    r = plsim.alloc {name = "r", owner = "block", offset = 16} -> smem<2x2xi8>
    a = plsim.alloc {name = "a", owner = "block"} -> tmem<1x2xi8>
    d = plsim.alloc {name = "d", owner = "block", offset = 4} -> tmem<1x2xi32>
    done = plsim.alloc {name = "done", owner = "block"} -> smem<barrier>
    three = arith.trunci 3 -> i8
    row = vector.broadcast three -> vector<1x2xi8>
    square = vector.broadcast three -> vector<2x2xi8>
    plsim.store row s
    plsim.store square r
    plsim.commit_smem
    no = arith.trunci 0 -> i1
    plsim.tcgen05_copy s a
    plsim.tcgen05_mma d a r no {operandSegmentSizes = [1, 1, 1, 1, 0, 0, 0]}
    plsim.tcgen05_commit done
    plsim.barrier_wait done
    v = plsim.tmem_load d -> vector<1x2xi32>
    plsim.store v y)"}) == Words{18, 18});
}

TEST_CASE("active lanes load and store one element each") {
  CHECK(output_of({"h100", R"(
    input x gmem<2x2xi32>
    output y gmem<4xi32>
    lane = tpu.iota {dimensions = [0]} -> vector<4xi32>
    three = vector.broadcast 3 -> vector<4xi32>
    opposite = arith.subi three lane -> vector<4xi32>
    is_not_first = arith.cmpi opposite three {predicate = 1} -> vector<4xi1>
    v = plsim.lane_load x opposite is_not_first -> vector<4xi32>
    plsim.store three y
    plsim.lane_store v y lane is_not_first)"}) == Words{3, 2, 1, 0});
}

TEST_CASE("four warps add atomically") {
  CHECK(output_of({"h100", R"(
    output y gmem<1xi32>
    ten = vector.broadcast 10 -> vector<1xi32>
    plsim.store ten y
    plsim.warps do
      warp = plsim.index {of = "warp", axis = 0} -> i32
      v = vector.broadcast warp -> vector<1xi32>
      plsim.atomic v y {kind = "add"}
    end)"}) == Words{16});
}

TEST_CASE("plsim.multimem_load_reduce combines the copies of all devices") {
  const Simulated simulated = simulate({"h100", R"(
    input x gmem<2xi32>
    output y gmem<2xi32>
    done = plsim.alloc {name = "done", owner = "device"} -> gmem<sem>
    sums = plsim.multimem_load_reduce x {kind = "add"} -> vector<2xi32>
    plsim.store sums y
    everywhere = plsim.multicast done
    plsim.semaphore_signal everywhere 1 {scope = "sys"}
    plsim.semaphore_wait done 3 {scope = "sys", decrement = true})",
                                        "plsim.devices = 3"});
  CHECK(simulated.record.findings.empty());
  for (const auto& outputs : simulated.outputs) CHECK(outputs[0] == Words{300, 303});
}

TEST_CASE("wgmma adds to its accumulator, as mma does to a value") {
  CHECK(output_of({"h100", R"(
    input x gmem<2x2xi32>
    output y gmem<2x2xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<2x2xi8>
    acc = plsim.alloc {name = "acc", owner = "thread"} -> registers<2x2xi32>
    v = plsim.load x -> vector<2x2xi32>
    a = arith.trunci v -> vector<2x2xi8>
    plsim.store a s
    plsim.store v acc
    plsim.commit_smem
    plsim.wgmma acc s s
    plsim.wait_wgmma {pending = 0}
    once = plsim.load acc -> vector<2x2xi32>
    twice = plsim.mma once a a
    plsim.store twice y)"}) == Words{4, 7, 14, 25});
}

TEST_CASE("a block sends a value to its neighbour in the cluster") {
  CHECK(output_of({"h100", R"(
    output y gmem<2xi32>
    s = plsim.alloc {name = "s", owner = "block"} -> smem<1xi32>
    b = plsim.alloc {name = "b", owner = "block"} -> smem<barrier>
    me = plsim.index {of = "cluster", axis = 0} -> i32
    other = arith.xori me 1
    their_s = plsim.cluster_peer s other {axis = 0}
    their_b = plsim.cluster_peer b other {axis = 0}
    v = vector.broadcast me -> vector<1xi32>
    plsim.async_store v their_s their_b
    plsim.barrier_wait b
    got = plsim.load s -> vector<1xi32>
    mine = plsim.slice y me {strides = [1]} -> gmem<1xi32>
    plsim.store got mine)",
                   "plsim.cluster = [2]"}) == Words{1, 0});
}

}  // namespace
}  // namespace plsim::sim::testing
