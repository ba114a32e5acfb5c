#include "semantics/mxu.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "semantics/float_lanes.h"
#include "semantics/lanes.h"
#include "semantics/matmul_operands.h"
#include "semantics/mxu_pass.h"
#include "semantics/scratch.h"

namespace plsim::semantics {
namespace {

// An f32 is the sum of three bf16 pieces. An infinity or NaN has only kWhole, which is otherwise
// the same as kHigh: it must not meet the other operand's lower pieces, which may be zero.
enum Piece : uint8_t { kWhole, kHigh, kMiddle, kLow, kPieceCount };

struct PiecePair {
  Piece lhs, rhs;
};

// Smallest product first. Each precision takes the last so many.
constexpr PiecePair kPairs[] = {{kLow, kLow},     {kLow, kMiddle},  {kMiddle, kLow},
                                {kLow, kHigh},    {kHigh, kLow},    {kMiddle, kMiddle},
                                {kMiddle, kHigh}, {kHigh, kMiddle}, {kWhole, kWhole}};

std::span<const PiecePair> pairs_of(Precision precision) {
  return std::span(kPairs).last(
      precision == Precision::kBf16x3 ? 3 : (precision == Precision::kFp32 ? 6 : 9));
}

using Pieces = std::array<float*, kPieceCount>;

Pieces split(FloatUnit<float> unit, const float* values, int64_t count, Scratch<float>& scratch) {
  float* memory = scratch.take(kPieceCount * count);
  const Pieces pieces{memory, memory + count, memory + 2 * count, memory + 3 * count};
  const auto leading = [unit](float x) PLSIM_INLINE {
    // The largest values would round up to infinity, so they are cut instead.
    const float rounded = round_to_bf16(unit.operand(x));
    return std::isinf(rounded) ? from_bits(bits_of(x) & 0xFFFF0000) : rounded;
  };
  map_lanes(leading, count, pieces[kWhole], values);
  map_lanes([](float whole) { return std::isfinite(whole) ? whole : 0; }, count, pieces[kHigh],
            pieces[kWhole]);
  map_lanes([=](float x, float high)
                PLSIM_INLINE { return leading(std::isfinite(x) ? x - high : 0); },
            count, pieces[kMiddle], values, pieces[kHigh]);
  map_lanes([=](float x, float high, float middle)
                PLSIM_INLINE { return leading(std::isfinite(x) ? x - high - middle : 0); },
            count, pieces[kLow], values, pieces[kHigh], pieces[kMiddle]);
  return pieces;
}

MxuPass pass_at(const MatmulSpec& spec, MxuOperand lhs, MxuOperand rhs, int64_t begin,
                int64_t depth) {
  return {lhs.from(0, begin), rhs.from(begin, 0), spec.m, spec.n, std::min(depth, spec.k - begin)};
}

bool is_read_in_place(ir::ElementType type) {
  return type == ir::ElementType::kBF16 || type == ir::ElementType::kF32;
}

}  // namespace

MatmulKernel mxu_kernel(const Chip& chip, const MatmulSpec& spec) {
  const FloatRules rules = chip.numerics.floats;
  const FloatUnit<float> unit(rules);
  const int64_t depth = chip.numerics.mxu_depth;
  if (spec.precision == Precision::kBf16) {
    return [=](const void* lhs, const void* rhs, void* accumulator) {
      const MxuOperand left = is_read_in_place(spec.lhs)
                                  ? MxuOperand{lhs, spec.k, spec.lhs == ir::ElementType::kBF16}
                                  : MxuOperand{widen_lhs(spec, lhs), spec.k};
      const MxuOperand right = is_read_in_place(spec.rhs) && !spec.rhs_transposed
                                   ? MxuOperand{rhs, spec.n, spec.rhs == ir::ElementType::kBF16}
                                   : MxuOperand{widen_rhs(spec, rhs), spec.n};
      for (int64_t begin = 0; begin < spec.k; begin += depth)
        add_mxu_pass(rules, pass_at(spec, left, right, begin, depth),
                     static_cast<float*>(accumulator));
    };
  }
  return [=](const void* lhs, const void* rhs, void* accumulator) {
    thread_local Scratch<float> left_memory, right_memory, sum_memory;
    const MatmulOperands values = widen_operands(spec, lhs, rhs);
    const Pieces left = split(unit, values.lhs, spec.m * spec.k, left_memory);
    const Pieces right = split(unit, values.rhs, spec.k * spec.n, right_memory);
    const int64_t outputs = spec.m * spec.n;
    float* sums = sum_memory.take(outputs);
    auto* totals = static_cast<float*>(accumulator);
    for (int64_t begin = 0; begin < spec.k; begin += depth) {
      std::fill_n(sums, outputs, 0);
      for (const PiecePair pair : pairs_of(spec.precision)) {
        add_mxu_pass(
            rules, pass_at(spec, {left[pair.lhs], spec.k}, {right[pair.rhs], spec.n}, begin, depth),
            sums);
      }
      for (int64_t i = 0; i < outputs; ++i) {
        totals[i] = unit.result(unit.operand(totals[i]) + sums[i]);
      }
    }
  };
}

}  // namespace plsim::semantics
