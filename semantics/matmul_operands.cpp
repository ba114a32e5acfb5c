#include "semantics/matmul_operands.h"

#include <algorithm>

#include <cstring>

#include "semantics/conversion.h"
#include "semantics/lanes.h"
#include "semantics/scratch.h"

namespace plsim::semantics {
namespace {

void widen_operand(ir::ElementType type, bool is_unsigned, const void* source, float* values,
                   size_t count) {
  if (ir::is_float(type)) return widen(type, source, values, count);
  const int32_t sign = is_unsigned ? 0 : 1 << (ir::bit_width(type) - 1);
  map_lanes([sign](int32_t x) { return static_cast<float>((x ^ sign) - sign); }, count, values,
            static_cast<const uint8_t*>(source));
}

void transpose(const float* __restrict source, int64_t rows, int64_t columns,
               float* __restrict target) {
  using Four = VectorOf<float, 16>::Type;
  // A strip fills whole cache lines of the target.
  constexpr int64_t kStrip = 16;
  const int64_t whole_rows = rows / kStrip * kStrip, whole_columns = columns / 4 * 4;
  for (int64_t strip = 0; strip < whole_rows; strip += kStrip) {
    for (int64_t left = 0; left < whole_columns; left += 4) {
      for (int64_t top = strip; top < strip + kStrip; top += 4) {
        Four in[4];
        for (int i = 0; i < 4; ++i) std::memcpy(&in[i], source + (top + i) * columns + left, 16);
        // Interleaving twice transposes.
        for (int round = 0; round < 2; ++round) {
          const Four before[] = {in[0], in[1], in[2], in[3]};
          for (int i = 0; i < 2; ++i) {
            in[2 * i] = __builtin_shufflevector(before[i], before[i + 2], 0, 4, 1, 5);
            in[2 * i + 1] = __builtin_shufflevector(before[i], before[i + 2], 2, 6, 3, 7);
          }
        }
        for (int i = 0; i < 4; ++i) std::memcpy(target + (left + i) * rows + top, &in[i], 16);
      }
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      target[column * rows + row] = source[row * columns + column];
  }
}

}  // namespace

float* widen_lhs(const MatmulSpec& spec, const void* lhs) {
  thread_local Scratch<float> memory;
  float* values = memory.take(spec.m * spec.k);
  widen_operand(spec.lhs, spec.is_unsigned, lhs, values, spec.m * spec.k);
  return values;
}

float* widen_rhs(const MatmulSpec& spec, const void* rhs) {
  thread_local Scratch<float> memory, transposed;
  float* values = memory.take(spec.k * spec.n);
  float* stored = spec.rhs_transposed ? transposed.take(spec.k * spec.n) : values;
  widen_operand(spec.rhs, spec.is_unsigned, rhs, stored, spec.k * spec.n);
  if (spec.rhs_transposed) transpose(stored, spec.n, spec.k, values);
  return values;
}

MatmulOperands widen_operands(const MatmulSpec& spec, const void* lhs, const void* rhs) {
  return {widen_lhs(spec, lhs), widen_rhs(spec, rhs)};
}

}  // namespace plsim::semantics
