#include "semantics/elementwise.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "arrays.h"
#include "semantics/formats.h"
#include "testing.h"

namespace plsim::semantics::testing {
namespace {

using enum ir::ElementType;

std::string predicate(size_t number) { return "predicate = " + std::to_string(number) + " : i64"; }

TEST_CASE("integer ops agree with wide arithmetic on the edges of every width") {
  using Wide = __int128_t;
  for (auto type : {kI1, kI2, kI4, kI8, kI16, kI32, kI64}) {
    const int width = ir::bit_width(type);
    const uint64_t top = uint64_t{1} << (width - 1);
    const Bits edges = Array::of_bits(type, {0, 1, 2, 3, uint64_t(width) - 1, uint64_t(width),
                                             top - 1, top, top + 1, ~0ULL - 2, ~0ULL})
                           .bits();
    Bits left, right;
    for (uint64_t a : edges) {
      left.insert(left.end(), edges.size(), a);
      right.insert(right.end(), edges.begin(), edges.end());
    }
    const std::vector operands{Array::of_bits(type, left), Array::of_bits(type, right)};
    const auto expect = [&](bool is_signed, const std::function<Wide(Wide, Wide)>& f) {
      const auto read = [&](uint64_t x) {
        return is_signed ? Wide{sign_extend(type, x)} : Wide{x};
      };
      Bits bits(left.size());
      for (size_t i = 0; i < bits.size(); ++i) bits[i] = f(read(left[i]), read(right[i]));
      return Array::of_bits(type, bits).bits();
    };
    const auto check = [&](const std::string& op, bool is_signed,
                           const std::function<Wide(Wide, Wide)>& f) {
      CAPTURE(op, width);
      CHECK(run(tpu(), "arith." + op, operands).bits() == expect(is_signed, f));
    };
    check("addi", true, std::plus<>());
    check("subi", true, std::minus<>());
    check("muli", true, std::multiplies<>());
    check("andi", true, std::bit_and<>());
    check("ori", true, std::bit_or<>());
    check("xori", true, std::bit_xor<>());
    check("shli", false, [&](Wide a, Wide b) { return b < width ? a << b : 0; });
    for (bool is_signed : {true, false}) {
      const std::string suffix = is_signed ? "si" : "ui";
      check("div" + suffix, is_signed, [](Wide a, Wide b) { return b == 0 ? -1 : a / b; });
      check("rem" + suffix, is_signed, [](Wide a, Wide b) { return b == 0 ? a : a % b; });
      check("max" + suffix, is_signed, [](Wide a, Wide b) { return std::max(a, b); });
      check("min" + suffix, is_signed, [](Wide a, Wide b) { return std::min(a, b); });
      check("shr" + suffix, is_signed,
            [&](Wide a, Wide b) { return a >> (b >= 0 && b < width ? b : width); });
      const auto halves = run_all(tpu(), "arith.mul" + suffix + "_extended", operands, type, 2);
      CHECK(halves[0].bits() == expect(true, std::multiplies<>()));
      CHECK(halves[1].bits() ==
            expect(is_signed, [&](__uint128_t a, __uint128_t b) { return a * b >> width; }));
    }
    const std::function<Wide(Wide, Wide)> relations[] = {std::equal_to<>(), std::not_equal_to<>(),
                                                         std::less<>(),     std::less_equal<>(),
                                                         std::greater<>(),  std::greater_equal<>()};
    for (size_t number = 0; number < 10; ++number) {
      CAPTURE(number, width);
      CHECK(run(tpu(), "arith.cmpi", operands, kI1, predicate(number)).bits() ==
            expect(number < 6, relations[number < 6 ? number : number - 4]));
    }
    CHECK_THROWS_AS(run(tpu(), "arith.cmpi", operands, kI1, predicate(10)), BadInput);
  }
}

TEST_CASE("bit counts and absolute values respect the width") {
  const Array x = Array::of(kI4, {0, 1, -3, -8});
  CHECK(run(tpu(), "math.ctlz", {x}).bits() == Bits{4, 3, 0, 0});
  CHECK(run(tpu(), "math.ctpop", {x}).bits() == Bits{0, 1, 3, 1});
  CHECK(run(tpu(), "math.absi", {x}).values() == Values{0, 1, 3, -8});
  CHECK(run(tpu(), "math.ctlz", {Array::of(kI32, {0, 256})}).bits() == Bits{32, 23});
}

TEST_CASE("a TPU flushes subnormal operands and results, and a GPU keeps them") {
  const std::vector operands{f32({0x1p-130, -0x1p-126}), f32({0x1p20, 0.5})};
  CHECK(run(tpu(), "arith.mulf", operands).bits() == f32({0, -0.0}).bits());
  CHECK(run(gpu(), "arith.mulf", operands).values() == Values{0x1p-110, -0x1p-127});
  const std::vector tiny{f32({0x1p-130}), f32({0})};
  CHECK(run(tpu(), "arith.cmpf", tiny, kI1, predicate(1)).bits() == Bits{1});
  CHECK(run(gpu(), "arith.cmpf", tiny, kI1, predicate(1)).bits() == Bits{0});
  const Array half = Array::of(kF16, {0x1p-24});
  CHECK(run(tpu(), "arith.addf", {half, half}).values() == Values{0x1p-23});
}

TEST_CASE("a computed NaN is the chip's, whatever the host makes") {
  const std::vector operands{f32_bits({0x7F800000, 0xFFC00123}), f32({kInf, 1})};
  CHECK(run(tpu(), "arith.subf", operands).bits() == Bits(2, 0x7FC00000));
  CHECK(run(gpu(), "arith.subf", operands).bits() == Bits(2, 0x7FFFFFFF));
}

TEST_CASE("a TPU negates by subtracting from zero") {
  CHECK(run(tpu(), "arith.negf", {f32({0, -0.0, 2})}).bits() == f32({0, 0, -2}).bits());
  CHECK(run(gpu(), "arith.negf", {f32({0, -0.0, 2})}).bits() == f32({-0.0, 0, -2}).bits());
}

TEST_CASE("extrema order the zeros, and differ on NaN") {
  for (auto type : {kBF16, kF32, kF64}) {
    const auto of = [&](const Values& values) { return Array::of(type, values); };
    const std::vector operands{of({kNan, 1, 0, -0.0, -2}), of({1, kNan, -0.0, 0, 3})};
    CHECK(run(tpu(), "arith.maximumf", operands).bits() == of({kNan, kNan, 0, 0, 3}).bits());
    CHECK(run(tpu(), "arith.minimumf", operands).bits() == of({kNan, kNan, -0.0, -0.0, -2}).bits());
    CHECK(run(tpu(), "arith.maxnumf", operands).bits() == of({1, 1, 0, 0, 3}).bits());
    CHECK(run(tpu(), "arith.minnumf", operands).bits() == of({1, 1, -0.0, -0.0, -2}).bits());
  }
}

TEST_CASE("each float predicate holds for its own outcomes") {
  // Less, equal, greater and unordered.
  const std::vector operands{f32({1, 2, 3, kNan}), f32({2, 2, 2, 2})};
  const std::string truths[] = {"0000", "0100", "0010", "0110", "1000", "1100", "1010", "1110",
                                "0101", "0011", "0111", "1001", "1101", "1011", "0001", "1111"};
  for (size_t number = 0; number < 16; ++number) {
    std::string truth;
    for (uint64_t bit : run(gpu(), "arith.cmpf", operands, kI1, predicate(number)).bits())
      truth += std::to_string(bit);
    CHECK(truth == truths[number]);
  }
  CHECK_THROWS_AS(run(gpu(), "arith.cmpf", operands, kI1, predicate(16)), BadInput);
}

TEST_CASE("rounding to whole numbers agrees with the C library, signs of zero included") {
  std::mt19937_64 random(3);
  for (auto type : {kF32, kF64}) {
    Values values = Array::random(type, 2000, random, -3, 55).values();
    values.insert(values.end(),
                  {0.5, -0.5, 1.5, 2.5, -2.5, 0.5 - 0x1p-25, 0x1p23 - 0.5, kInf, -kInf});
    const auto check = [&](const std::string& op, double (*f)(double)) {
      Values expected = values;
      for (double& x : expected) x = f(x);
      CHECK(run(gpu(), op, {Array::of(type, values)}).bits() == Array::of(type, expected).bits());
    };
    check("math.ceil", std::ceil);
    check("math.floor", std::floor);
    check("math.round", std::round);
    check("math.roundeven", std::nearbyint);
  }
}

TEST_CASE("sign ops touch only the sign") {
  CHECK(run(tpu(), "math.absf", {f32_bits({0x80000001, 0xFFC00123})}).bits() ==
        Bits{1, 0x7FC00123});
  CHECK(run(tpu(), "math.copysign", {f32({2, -3}), f32({-0.0, 1})}).values() == Values{-2, 3});
  CHECK(run(tpu(), "math.absf", {Array::of_bits(kF8E4M3B11FNUZ, {0x80, 0x81})}).bits() ==
        Bits{0x80, 1});
  CHECK(run(tpu(), "tpu.weird", {Array::of(kBF16, {1, -kInf, kNan})}, kI1).bits() == Bits{0, 1, 1});
}

TEST_CASE("division, remainder and roots") {
  CHECK(run(gpu(), "arith.divf", {f32({1, -1}), f32({3, 0})}).bits() ==
        f32({1.0 / 3, -kInf}).bits());
  CHECK(run(gpu(), "arith.remf", {f32({-7, 0x1p100}), f32({2, 3})}).values() == Values{-1, 1});
  CHECK(run(tpu(), "math.sqrt", {f32({9, -1})}).bits() == f32({3, kNan}).bits());
  CHECK(run(tpu(), "math.rsqrt", {f32({0.25, -0.0})}).values() == Values{2, -kInf});
  CHECK(run(tpu(), "tpu.reciprocal", {f32({4})}).values() == Values{0.25});
}

TEST_CASE("a row whose lanes are nearly all equal keeps the one that is not") {
  const ElementwiseKernel kernel = arithmetic_kernel(tpu(), ir::OpCode::math_exp2, kF32);
  for (size_t odd = 0; odd < 300; ++odd) {
    Values values(300, 1), expected(300, 2);
    values[odd] = 3;
    expected[odd] = 8;
    const Array operand = f32(values);
    Array result(kF32, values.size());
    const void* const source = operand.data();
    void* const target = result.data();
    kernel(&source, &target, values.size());
    CHECK(result.values() == expected);
  }
}

TEST_CASE("every op of one type gives a scalar what it gives a vector, at every SIMD level") {
  std::mt19937_64 random(4);
  for (const ir::OpInfo& op : ir::op_table()) {
    if (!ir::is_elementwise(op.code) || op.rule != ir::Rule::kSameType || !op.attributes.empty() ||
        op.results.size() > 1)
      continue;
    const std::vector types =
        op.operands[0] == 'f' ? std::vector{kF8E5M2, kBF16, kF32} : std::vector{kI4, kI32, kI64};
    for (auto type : types) {
      CAPTURE(op.name, ir::name(type));
      constexpr size_t kCount = 1100;
      const Array a = Array::random_bits(type, kCount, random);
      const Array b = Array::random_bits(type, kCount, random);
      const ElementwiseKernel kernel = arithmetic_kernel(tpu(), op.code, type);
      const auto in_steps_of = [&](size_t step) {
        Array result(type, kCount);
        for (size_t i = 0; i < kCount; i += step) {
          const size_t offset = i * ir::storage_bytes(type);
          const void* const operands[] = {static_cast<const char*>(a.data()) + offset,
                                          static_cast<const char*>(b.data()) + offset};
          void* const target = static_cast<char*>(result.data()) + offset;
          kernel(operands, &target, step);
        }
        return result.bits();
      };
      const Bits scalars = in_steps_of(1);
      for (SimdLevel level : simd_levels()) {
        const SimdLimit limit(level);
        CHECK(in_steps_of(kCount) == scalars);
      }
    }
  }
}

}  // namespace
}  // namespace plsim::semantics::testing
