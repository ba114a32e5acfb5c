#include "semantics/tensor_core_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "semantics/conversion.h"
#include "semantics/float_lanes.h"
#include "semantics/formats.h"
#include "semantics/matmul_operands.h"
#include "semantics/message.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;

bool is_fp8(ElementType type) {
  return type == ElementType::kF8E4M3FN || type == ElementType::kF8E5M2;
}

// A subnormal is not normalised: it has the smallest exponent of its type.
int stored_exponent(double value, int min_exponent) {
  return std::max(exponent_of(value), min_exponent);
}

float round_result(const TensorCoreModel& model, double sum) {
  if (model.accumulator == ElementType::kF16) {
    return static_cast<float>(decode(ElementType::kF16, encode(ElementType::kF16, sum)));
  }
  // Overflow gives infinity, although everything else is truncated.
  if (std::abs(sum) >= 0x1p128) return std::copysign(std::numeric_limits<float>::infinity(), sum);
  const double unit = power_of_two(stored_exponent(sum, -126) - model.result_bits);
  return static_cast<float>(std::trunc(sum / unit) * unit);
}

}  // namespace

int64_t TensorCoreModel::product_at(int64_t position) const {
  if (!splits_fp8) return position;
  // The first block takes the first two of every four products, and the second takes the others.
  const int64_t block = position / block_size % 2;
  const int64_t place = position % block_size;
  return position / step() * step() + place / 2 * 4 + block * 2 + place % 2;
}

TensorCoreModel tensor_core_model(const MatmulSpec& spec) {
  const bool fp8 = is_fp8(spec.lhs) && is_fp8(spec.rhs);
  const bool f16 = spec.lhs == ElementType::kF16 && spec.rhs == ElementType::kF16;
  const bool bf16 = spec.lhs == ElementType::kBF16 && spec.rhs == ElementType::kBF16;
  const bool tf32 = spec.lhs == ElementType::kF32 && spec.rhs == ElementType::kF32;
  const bool to_f16 = spec.accumulator == ElementType::kF16;
  if (!(spec.accumulator == ElementType::kF32 ? fp8 || f16 || bf16 || tf32
                                              : to_f16 && (fp8 || f16))) {
    throw Unsupported(message("tensor cores do not multiply {} by {} into {}", ir::name(spec.lhs),
                              ir::name(spec.rhs), ir::name(spec.accumulator)));
  }
  const bool splits = fp8 && spec.unit == MatrixUnit::kMma;
  const bool narrow = fp8 && spec.unit == MatrixUnit::kWgmma;
  const bool takes_bytes = (fp8 && !splits) || spec.unscaled;
  return {
      .block_size = takes_bytes ? 32 : (tf32 ? 8 : 16),
      .aligned_bits = narrow ? 13 : 25,
      .result_bits = to_f16 ? 10 : (narrow ? 13 : 23),
      .lowest_exponent = to_f16 ? -21 : -133,
      .lhs_min_exponent = float_format(splits ? ElementType::kF16 : spec.lhs).min_exponent,
      .rhs_min_exponent = float_format(splits ? ElementType::kF16 : spec.rhs).min_exponent,
      .accumulator = spec.accumulator,
      .splits_fp8 = splits,
  };
}

float tensor_core_block(const TensorCoreModel& model, std::span<const float> a,
                        std::span<const float> b, float c) {
  const auto read = [](float x) -> double {
    return from_bits(bits_of(x) & kTensorCoreOperandMask);
  };

  // Products are exact in f64, so a plain sum is infinite or NaN just when the result is.
  double plain = c;
  for (size_t i = 0; i < a.size(); ++i) plain += read(a[i]) * read(b[i]);
  if (!std::isfinite(plain)) return static_cast<float>(plain);

  // The block's exponent is the largest of any nonzero term. A product's is the sum of its
  // operands' exponents, even if its significand is 2 or more.
  int exponent = model.lowest_exponent;
  if (c != 0) {
    exponent = std::max(exponent, stored_exponent(c, float_format(model.accumulator).min_exponent));
  }
  for (size_t i = 0; i < a.size(); ++i) {
    if (read(a[i]) == 0 || read(b[i]) == 0) continue;
    exponent = std::max(exponent, stored_exponent(a[i], model.lhs_min_exponent) +
                                      stored_exponent(b[i], model.rhs_min_exponent));
  }

  // Each term is cut toward zero to a whole number of units. Their sum is exact, and rounded once.
  const double units_in_one = power_of_two(model.aligned_bits - exponent);
  auto units = static_cast<int64_t>(c * units_in_one);
  for (size_t i = 0; i < a.size(); ++i) {
    units += static_cast<int64_t>(read(a[i]) * read(b[i]) * units_in_one);
  }
  return round_result(model, static_cast<double>(units) / units_in_one);
}

float add_to_accumulator(const TensorCoreModel& model, float c, float sum) {
  return model.accumulator == ElementType::kF16 ? round_result(model, c + sum) : c + sum;
}

MatmulKernel reference_tensor_core_kernel(const Chip& chip, const MatmulSpec& spec) {
  const TensorCoreModel model = tensor_core_model(spec);
  return [=, rules = chip.numerics.floats](const void* lhs, const void* rhs, void* accumulator) {
    const MatmulOperands values = widen_operands(spec, lhs, rhs);
    std::vector<float> outputs(spec.m * spec.n);
    widen(spec.accumulator, accumulator, outputs.data(), outputs.size());
    std::vector<float> a(model.block_size), b(model.block_size);
    for (int64_t output = 0; output < spec.m * spec.n; ++output) {
      const auto block = [&](int64_t begin, float c) {
        for (int i = 0; i < model.block_size; ++i) {
          const int64_t k = model.product_at(begin + i);
          a[i] = k < spec.k ? values.lhs[output / spec.n * spec.k + k] : 0;
          b[i] = k < spec.k ? values.rhs[k * spec.n + output % spec.n] : 0;
        }
        return tensor_core_block(model, a, b, c);
      };
      float& c = outputs[output];
      for (int64_t begin = 0; begin < spec.k; begin += model.step()) {
        c = model.splits_fp8
                ? add_to_accumulator(model, c, block(begin + model.block_size, block(begin, 0)))
                : block(begin, c);
      }
    }
    narrow(rules, spec.accumulator, outputs.data(), accumulator, outputs.size());
  };
}

}  // namespace plsim::semantics
