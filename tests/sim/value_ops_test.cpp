// The ops that TPUs and GPUs share, run by the machine.

#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

// `lines` make `r` from `v`, which is [[0, 1, 2, 3], [4, 5, 6, 7]].
Words computed(const std::string& lines, const std::string& shape = "2x4") {
  return output_of({"v5e", "input x vmem<2x4xi32>\noutput y vmem<" + shape + "xi32>\n" +
                               "v = vector.load x @0 @0 -> vector<2x4xi32>\n" + lines +
                               "\nvector.store r y @0 @0"});
}

TEST_CASE("elementwise ops, conversions and select") {
  CHECK(computed("r = arith.muli v v") == Words{0, 1, 4, 9, 16, 25, 36, 49});
  CHECK(computed(R"(
    f = arith.sitofp v -> vector<2x4xf32>
    root = math.sqrt f
    r = arith.fptosi root -> vector<2x4xi32>)") == Words{0, 1, 1, 1, 2, 2, 2, 2});
  CHECK(computed(R"(
    three = vector.broadcast 3 -> vector<2x4xi32>
    less = arith.cmpi v three {predicate = 2} -> vector<2x4xi1>
    r = arith.select less v three -> vector<2x4xi32>)") == Words{0, 1, 2, 3, 3, 3, 3, 3});
}

TEST_CASE("constants and iotas") {
  CHECK(
      computed("r = arith.constant {value = dense<[[1, -2]]> : vector<1x2xi32>} -> vector<1x2xi32>",
               "1x2") == Words{1, -2});
  CHECK(computed("r = tpu.iota {dimensions = array<i32: 0>} -> vector<2x4xi32>") ==
        Words{0, 0, 0, 0, 1, 1, 1, 1});
}

TEST_CASE("ops that move elements") {
  CHECK(computed("r = tpu.transpose v {permutation = array<i64: 1, 0>} -> vector<4x2xi32>",
                 "4x2") == Words{0, 4, 1, 5, 2, 6, 3, 7});
  CHECK(computed("r = vector.shape_cast v -> vector<4x2xi32>", "4x2") ==
        Words{0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(computed("r = tpu.dynamic_rotate v 1 {dimension = 1}") == Words{3, 0, 1, 2, 7, 4, 5, 6});
  CHECK(computed(R"(
    part = vector.extract_strided_slice v {offsets = [0, 3], sizes = [2, 1], strides = [1, 1]} -> vector<2x1xi32>
    r = tpu.concatenate part v {dimension = 1} -> vector<2x5xi32>)",
                 "2x5") == Words{3, 0, 1, 2, 3, 7, 4, 5, 6, 7});
  CHECK(computed(R"(
    twice = arith.addi v v
    r = tpu.dynamic_gather v twice {dimensions = array<i32: 1>})") ==
        Words{0, 2, 0, 2, 4, 6, 4, 6});
}

TEST_CASE("a bitcast joins neighbouring rows") {
  CHECK(computed(R"(
    narrow = arith.trunci v -> vector<2x4xi16>
    r = tpu.bitcast narrow -> vector<1x4xi32>)",
                 "1x4") == Words{0x40000, 0x50001, 0x60002, 0x70003});
}

TEST_CASE("reductions and the matrix unit") {
  CHECK(computed(R"(
    start = vector.broadcast 100 -> vector<2xi32>
    sums = vector.multi_reduction v start {kind = #vector.kind<add>, reduction_dims = array<i64: 1>} -> vector<2xi32>
    r = vector.shape_cast sums -> vector<1x2xi32>)",
                 "1x2") == Words{106, 122});
  CHECK(computed(R"(
    a = arith.trunci v -> vector<2x4xi8>
    start = vector.broadcast 1 -> vector<2x2xi32>
    r = tpu.matmul a a start {dimension_numbers = #tpu.dot_dimension_numbers<[1], [1], [0], [0], [0, 0, 1, 0], [], []>} -> vector<2x2xi32>)",
                 "2x2") == Words{15, 39, 39, 127});
}

TEST_CASE("loops carry values, and a branch gives those of the side that it takes") {
  CHECK(output_of({"v5e", R"(
    output y smem<3xi32>
    sum = scf.for 2 11 3 0 -> i32 do i so_far
      next = arith.addi so_far i
      scf.yield next
    end
    power = scf.while 1 -> i32 do now
      small = arith.cmpi now 100 {predicate = 2} -> i1
      scf.condition small now
    else kept
      tripled = arith.muli kept 3
      scf.yield tripled
    end
    is_less = arith.cmpi sum power {predicate = 2} -> i1
    least = scf.if is_less -> i32 do
      scf.yield sum
    else
      scf.yield power
    end
    memref.store sum y @0
    memref.store power y @1
    memref.store least y @2)"}) == Words{15, 243, 15});
}

TEST_CASE("views of a ref compose") {
  CHECK(output_of({"v5e", R"(
    input x vmem<2x2x4xi32>
    output y vmem<2xi32>
    second = tpu.memref_slice x | 1 0 0 -> vmem<1x2x4xi32>
    matrix = tpu.memref_squeeze second -> vmem<2x4xi32>
    flat = tpu.memref_reshape matrix -> vmem<8xi32>
    v = vector.load flat @3 -> vector<2xi32>
    vector.store v y @0)"}) == Words{11, 12});
}

TEST_CASE("an op of the other kind of chip, or one with no row, is refused by name") {
  for (const auto& [chip, line] :
       {std::pair("v5e", "plsim.commit_smem"), std::pair("h100", "tpu.prng_set_seed_32 1"),
        std::pair("v5e", "tpu.unheard_of")}) {
    const std::string op = std::string(line).substr(0, std::string(line).find(' '));
    CHECK_THROWS_WITH(simulate({chip, "output y hbm<1xi32>\n" + std::string(line)}),
                      ContainsSubstring(op + " at sketch:2: plsim has no model"));
  }
}

}  // namespace
}  // namespace plsim::sim::testing
