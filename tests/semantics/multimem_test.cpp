#include "semantics/multimem.h"

#include <algorithm>
#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>

#include "arrays.h"
#include "semantics/formats.h"
#include "testing.h"

namespace plsim::semantics::testing {
namespace {

using enum ir::ElementType;

struct Reduced {
  double value;
  bool any_order_agrees;
  bool operator==(const Reduced&) const = default;
};

Reduced reduce(ir::ElementType type, const Values& terms, Combiner combiner = Combiner::kAdd) {
  const Array copies = Array::of(type, terms);
  std::vector<const void*> pointers(terms.size());
  for (size_t i = 0; i < terms.size(); ++i)
    pointers[i] = static_cast<const char*>(copies.data()) + i * ir::storage_bytes(type);
  Array result(type, 1);
  const bool agrees =
      multimem_kernel(chip_named("b200"), combiner, type)(pointers, result.data(), 1);
  return {result.values()[0], agrees};
}

TEST_CASE("a float multimem add rounds the exact sum once") {
  CHECK(reduce(kF32, {1e8, 1, -1e8, 1}) == Reduced{2, false});
  CHECK(reduce(kBF16, {256, 1, 1, 1}) == Reduced{260, false});
  // The smallest term breaks a tie, although f64 cannot hold it beside the others.
  CHECK(reduce(kF32, {0x1p100, 0x1p76, 0x1p-100}).value == 0x1p100 + 0x1p77);
  CHECK(reduce(kF32, {0x1p100 + 0x1p77, 0x1p76, -0x1p-100}).value == 0x1p100 + 0x1p77);
  CHECK(reduce(kF16, {60000, 60000, -60000}) == Reduced{60000, false});
  CHECK(reduce(kF8E4M3FN, {448, 448}).value == 448);
  CHECK(std::signbit(reduce(kF32, {-0.0, -0.0}).value));
  CHECK(!std::signbit(reduce(kF32, {-1, 1, -0.0}).value));
  CHECK(reduce(kF32, {1, -kInf, 2}).value == -kInf);
  CHECK(std::isnan(reduce(kF32, {kInf, -kInf, 2}).value));
}

TEST_CASE("no f32 is nearer to the exact sum") {
  using boost::multiprecision::cpp_int;
  const auto exact = [](double x) { return cpp_int(x * 0x1p149); };
  std::mt19937_64 random(7);
  for (int trial = 0; trial < 200; ++trial) {
    Values terms = Array::random(kF32, 8, random, -trial / 2, trial / 2).values();
    terms[7] = -terms[trial % 7];
    cpp_int sum = 0;
    for (double term : terms) sum += exact(term);
    const auto result = static_cast<float>(reduce(kF32, terms).value);
    const auto distance = [&](float x) { return cpp_int(abs(exact(x) - sum)); };
    CHECK(distance(result) <= std::min(distance(std::nextafter(result, 1e38F)),
                                       distance(std::nextafter(result, -1e38F))));
  }
}

TEST_CASE("a multimem reduction says when the order cannot matter") {
  CHECK(reduce(kBF16, {100, -7, 31, 2}) == Reduced{126, true});
  // PTX does not say how a sum rounds, nor whether it flushes.
  CHECK(reduce(kF32, {1, 0x1p-30, 0}) == Reduced{1, false});
  CHECK(reduce(kF32, {0x1p-140, 0x1p-140}) == Reduced{0x1p-139, false});
  CHECK_FALSE(reduce(kF16, {1, NAN}, Combiner::kMaximumF).any_order_agrees);
  CHECK(reduce(kI32, {INT32_MAX, 1, 1}) == Reduced{INT32_MIN + 1, true});
  CHECK(reduce(kF16, {1, 3, 2}, Combiner::kMaximumF) == Reduced{3, true});
}

TEST_CASE("a long multimem add treats each element alike") {
  std::mt19937_64 random(8);
  const Array a = Array::random(kBF16, 700, random);
  const Array b = Array::random(kBF16, 700, random);
  Array result(kBF16, 700);
  CHECK_FALSE(multimem_kernel(gpu(), Combiner::kAdd, kBF16)(std::vector{a.data(), b.data()},
                                                            result.data(), 700));
  CHECK(result.bits() == run(gpu(), "arith.addf", {a, b}).bits());
}

TEST_CASE("multimem lacks some combinations") {
  CHECK_THROWS_AS(multimem_kernel(gpu(), Combiner::kMaximumF, kF32), Unsupported);
  CHECK_THROWS_AS(multimem_kernel(gpu(), Combiner::kAdd, kF8E5M2), Unsupported);
  CHECK_THROWS_AS(multimem_kernel(gpu(), Combiner::kAdd, kI8), Unsupported);
  CHECK_THROWS_AS(multimem_kernel(tpu(), Combiner::kAdd, kF32), Unsupported);
}

TEST_CASE("the fast sum gives the bits and the verdict of the scalar one") {
  std::mt19937_64 random(15);
  const Chip& chip = chip_named("b200");
  const std::pair<int, int> exponents[] = {{0, 1},       {-6, 2},    {-40, 14}, {-15, 14},
                                           {-149, -120}, {120, 127}, {0, 0}};
  for (auto type : {kF8E4M3FN, kF8E5M2, kF16, kBF16, kF32}) {
    const MultimemKernel fast = multimem_kernel(chip, Combiner::kAdd, type);
    const MultimemKernel scalar = reference_multimem_sum(chip, type);
    for (auto [lowest, highest] : exponents) {
      // The verdict is on all the elements, so short arrays test it best.
      for (size_t count : {1, 1, 1, 1, 2, 2, 300, 3000}) {
        std::vector<Array> arrays;
        for (size_t device = random() % 8; device < 8; ++device) {
          arrays.push_back(lowest == highest ? Array::random_bits(type, count, random)
                                             : Array::random(type, count, random, lowest, highest));
        }
        std::vector<const void*> copies(arrays.size());
        std::ranges::transform(arrays, copies.begin(), [](const Array& a) { return a.data(); });
        Array expected(type, count);
        const bool agrees = scalar(copies, expected.data(), count);
        for (SimdLevel level : simd_levels()) {
          const SimdLimit limit(level);
          Array actual(type, count);
          CHECK(fast(copies, actual.data(), count) == agrees);
          CHECK(actual.bits() == expected.bits());
        }
      }
    }
  }
}

TEST_CASE("the bounds of a sum hold every order") {
  std::mt19937_64 random(9);
  for (auto type : {kF8E5M2, kF16, kBF16, kF32}) {
    int outside = 0;
    for (int trial = 0; trial < 100; ++trial) {
      Values terms = Array::random(type, 5, random).values();
      const Interval bounds = sum_bounds(type, terms);
      std::sort(terms.begin(), terms.end());
      do {
        double sum = 0;
        for (double term : terms) sum = decode(type, encode(type, sum + term));
        outside += sum < bounds.low || sum > bounds.high;
      } while (std::next_permutation(terms.begin(), terms.end()));
    }
    CHECK(outside == 0);
  }
  const auto ends = [](ir::ElementType type, const Values& terms) {
    const Interval bounds = sum_bounds(type, terms);
    return Values{bounds.low, bounds.high};
  };
  CHECK(ends(kBF16, {256, 1, 1, 1}) == Values{256, 262});
  CHECK(ends(kBF16, {1, 2, 3}) == Values{6, 6});
  CHECK(ends(kF16, {60000, 60000, -60000}) == Values{-kInf, kInf});
}

}  // namespace
}  // namespace plsim::semantics::testing
