#include "semantics/fp4_product.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "semantics/formats.h"
#include "semantics/matmul_operands.h"

namespace plsim::semantics {
namespace {

constexpr int64_t kRun = 16, kRuns = 4, kColumns = 64;
constexpr int kAlignedBits = 35, kResultBits = 23, kLowestExponent = -126;

using Terms = std::array<double, kRuns + 1>;

float add_block(const Terms& terms) {
  double plain = 0, largest = 0;
  for (const double term : terms) {
    plain += term;
    largest = std::max(largest, std::abs(term));
  }
  if (!std::isfinite(plain) || largest == 0) return static_cast<float>(plain);
  const double units_in_one = power_of_two(kAlignedBits - exponent_of(largest));
  int64_t units = 0;
  for (const double term : terms) units += static_cast<int64_t>(term * units_in_one);
  const double sum = static_cast<double>(units) / units_in_one;
  if (std::abs(sum) >= 0x1p128) return std::copysign(std::numeric_limits<float>::infinity(), sum);
  const double unit = power_of_two(std::max(exponent_of(sum), kLowestExponent) - kResultBits);
  return static_cast<float>(static_cast<double>(static_cast<int64_t>(sum / unit)) * unit);
}

}  // namespace

MatmulKernel fp4_kernel(const MatmulSpec& spec) {
  return [spec](const void* lhs, const void* rhs, void* accumulator) {
    const MatmulOperands values = widen_operands(spec, lhs, rhs);
    for (int64_t row = 0; row < spec.m; ++row) {
      for (int64_t left = 0; left < spec.n; left += kColumns) {
        const int64_t width = std::min(kColumns, spec.n - left);
        float* outputs = static_cast<float*>(accumulator) + row * spec.n + left;
        for (int64_t begin = 0; begin < spec.k; begin += kRun * kRuns) {
          double runs[kRuns][kColumns] = {};
          for (int64_t k = begin; k < std::min(spec.k, begin + kRun * kRuns); ++k) {
            const double a = values.lhs[row * spec.k + k];
            const float* b = values.rhs + k * spec.n + left;
            double* run = runs[(k - begin) / kRun];
            for (int64_t j = 0; j < width; ++j) run[j] += a * b[j];
          }
          for (int64_t j = 0; j < width; ++j)
            outputs[j] = add_block({runs[0][j], runs[1][j], runs[2][j], runs[3][j], outputs[j]});
        }
      }
    }
  };
}

}  // namespace plsim::semantics
