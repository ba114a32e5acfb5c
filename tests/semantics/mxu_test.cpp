#include <cmath>
#include <map>

#include "arrays.h"
#include "semantics/matmul.h"
#include "testing.h"

namespace plsim::semantics::testing {
namespace {

using enum ir::ElementType;

// The dot product of `terms`, which are zero where not given, with ones.
double sum(const char* chip, const std::map<size_t, double>& terms, double accumulator = 0) {
  Values row(512);
  for (const auto& [index, value] : terms) row[index] = value;
  const MatmulKernel kernel = matmul_kernel(
      chip_named(chip), {.lhs = kF32, .rhs = kF32, .accumulator = kF32, .m = 1, .n = 1, .k = 512});
  return multiply(kernel, f32(row), f32(Values(512, 1)), f32({accumulator})).values()[0];
}

double product(Precision precision, double a, double b) {
  const MatmulKernel kernel = matmul_kernel(tpu(), {.lhs = kF32,
                                                    .rhs = kF32,
                                                    .accumulator = kF32,
                                                    .m = 1,
                                                    .n = 1,
                                                    .k = 1,
                                                    .precision = precision});
  return multiply(kernel, f32({a}), f32({b}), f32({0})).values()[0];
}

TEST_CASE("the MXU rounds f32 operands to bf16, and flushes subnormals") {
  CHECK(product(Precision::kBf16, 257, 259) == 256 * 260);
  CHECK(product(Precision::kBf16, 0x1p-130, 0x1p100) == 0);
  CHECK(product(Precision::kBf16, 0x1p-100, 0x1p-30) == 0);
  CHECK(product(Precision::kBf16, 0x1p100, -0x1p100) == -kInf);
  CHECK(std::isnan(product(Precision::kBf16, kInf, 0)));
}

TEST_CASE("the MXU rounds after each group of eight, to even") {
  CHECK(sum("v4", {{0, 0x1p24}, {1, 1}, {7, 1}}) == 0x1p24 + 2);
  CHECK(sum("v4", {{0, 0x1p24}, {7, 1}, {8, 1}}) == 0x1p24);
  CHECK(sum("v4", {{0, 0x1p24}, {7, 2}, {8, 1}}) == 0x1p24 + 4);
}

TEST_CASE("a group's sum is rounded as a conversion to f32 does it, next to a power of two too") {
  for (SimdLevel level : simd_levels()) {
    const SimdLimit limit(level);
    for (const double large : {0x1p24, -0x1p24, 0x1.fep24, 0x1p25, -0x1.8p25}) {
      for (double small = -8; small <= 8; small += 0.25) {
        CAPTURE(level, large, small);
        const auto rounded = static_cast<double>(static_cast<float>(large + small));
        CHECK(sum("v4", {{0, large}, {1, small}, {8, -large}}) == rounded - large);
      }
    }
  }
}

TEST_CASE("each pass of the MXU starts from zero") {
  CHECK(sum("v4", {{0, 1}, {8, 1}}, 0x1p24) == 0x1p24 + 2);
  CHECK(sum("v4", {{0, 0x1p24}, {128, 1}, {136, 1}}) == 0x1p24 + 2);
  CHECK(sum("v6e", {{0, 0x1p24}, {128, 1}, {136, 1}}) == 0x1p24);
  CHECK(sum("v6e", {{0, 0x1p24}, {256, 1}, {264, 1}}) == 0x1p24 + 2);
  // The halves of a deep pass take turns, so these ones meet before the large term.
  CHECK(sum("v6e", {{0, 1}, {8, 0x1p24}, {128, 1}}) == 0x1p24 + 2);
}

TEST_CASE("higher precisions take more pieces of the operands") {
  const double x = 1 + 0x1p-9 + 0x1p-20;
  CHECK(product(precision_named("bf16"), x, 1) == 1);
  CHECK(product(precision_named("bf16x3"), x, 1) == 1 + 0x1p-9);
  CHECK(product(precision_named("fp32"), x, 1) == x);
  CHECK(product(precision_named("bf16x9"), 1, x) == x);
  CHECK(product(Precision::kBf16x3, 1 + 0x1p-9, 1 + 0x1p-9) == 1 + 0x1p-8);
  CHECK(product(Precision::kFp32, 1 + 0x1p-9, 1 + 0x1p-9) == 1 + 0x1p-8 + 0x1p-18);
  CHECK(product(Precision::kFp32, kInf, 1) == kInf);
  CHECK(product(Precision::kFp32, 0x1.fffffep127, 0.5) == 0x1.fffffep126);
  CHECK_THROWS_AS(precision_named("fp64"), Unsupported);
}

TEST_CASE("products of small whole numbers are exact for any shape, type and SIMD level") {
  std::mt19937_64 random(10);
  const auto small = [&](ir::ElementType type, size_t count) {
    return Array::of(type, Array::random_bits(kI2, count, random).values());
  };
  for (MatmulSpec spec : std::vector<MatmulSpec>{
           {.lhs = kBF16, .rhs = kBF16, .accumulator = kF32, .m = 8, .n = 64, .k = 256},
           {.lhs = kF32, .rhs = kI8, .accumulator = kF32, .m = 5, .n = 37, .k = 395},
           {.lhs = kF8E5M2, .rhs = kF8E4M3FN, .accumulator = kF32, .m = 1, .n = 3, .k = 7},
           {.lhs = kF32,
           .rhs = kF32,
           .accumulator = kF32,
           .m = 3,
           .n = 9,
           .k = 260,
           .precision = Precision::kFp32},
           {.lhs = kI8, .rhs = kI4, .accumulator = kI32, .m = 3, .n = 131, .k = 270},
           {.lhs = kF32, .rhs = kF32, .accumulator = kF32, .m = 2, .n = 2, .k = 0}}) {
    for (bool transposed : {false, true}) {
      spec.rhs_transposed = transposed;
      const Array lhs = small(spec.lhs, spec.m * spec.k);
      const Array rhs = small(spec.rhs, spec.k * spec.n);
      const Array accumulator = small(spec.accumulator, spec.m * spec.n);
      const Values a = lhs.values(), b = rhs.values();
      Values expected = accumulator.values();
      for (int64_t i = 0; i < spec.m * spec.n; ++i) {
        for (int64_t k = 0, j = i % spec.n; k < spec.k; ++k) {
          expected[i] +=
              a[i / spec.n * spec.k + k] * b[transposed ? j * spec.k + k : k * spec.n + j];
        }
      }
      for (SimdLevel level : simd_levels()) {
        const SimdLimit limit(level);
        for (const char* chip : {"v5e", "v6e"}) {
          CHECK(multiply(matmul_kernel(chip_named(chip), spec), lhs, rhs, accumulator).values() ==
                expected);
        }
      }
    }
  }
}

TEST_CASE("an infinity in any row reaches that row of the product alone") {
  constexpr int64_t kSide = 40;
  const MatmulKernel kernel = matmul_kernel(
      tpu(), {.lhs = kF32, .rhs = kF32, .accumulator = kF32, .m = kSide, .n = kSide, .k = kSide});
  const Values ones(kSide * kSide, 1);
  for (int64_t row = 0; row < kSide; ++row) {
    Values lhs = ones, expected(ones.size(), kSide + 1);
    lhs[row * kSide + row] = -HUGE_VAL;
    std::fill_n(expected.begin() + row * kSide, kSide, -HUGE_VAL);
    for (SimdLevel level : simd_levels()) {
      const SimdLimit limit(level);
      CHECK(multiply(kernel, f32(lhs), f32(ones), f32(ones)).values() == expected);
    }
  }
}

TEST_CASE("integer products are exact beyond f32, and wrap") {
  MatmulSpec spec{.unit = MatrixUnit::kWgmma,
                  .lhs = kI8,
                  .rhs = kI8,
                  .accumulator = kI32,
                  .m = 1,
                  .n = 1,
                  .k = 1001};
  const Array ones = Array::of_bits(kI8, Bits(1001, 0xFF));
  CHECK(multiply(matmul_kernel(gpu(), spec), ones, ones, Array::of(kI32, {INT32_MAX})).values() ==
        Values{INT32_MIN + 1000});
  spec.is_unsigned = true;
  CHECK(multiply(matmul_kernel(gpu(), spec), ones, ones, Array::of(kI32, {0})).values() ==
        Values{255 * 255 * 1001});
}

TEST_CASE("the MXU refuses what it does not take") {
  CHECK_THROWS_WITH(matmul_kernel(tpu(), {.lhs = kI8, .rhs = kI8, .accumulator = kI32}),
                    "the MXU of tpu-v4 does not multiply i8 by i8 into i32");
  CHECK_THROWS_AS(matmul_kernel(tpu(), {.lhs = kI32, .rhs = kF32, .accumulator = kF32}),
                  Unsupported);
  CHECK_THROWS_AS(matmul_kernel(gpu(), {.lhs = kF32, .rhs = kF32, .accumulator = kF32}),
                  Unsupported);
}

}  // namespace
}  // namespace plsim::semantics::testing
