#pragma once

#include <cstdint>

#include "semantics/chip.h"

namespace plsim::semantics {

// The MXU adds this many products to its running sum before it rounds.
inline constexpr int64_t kMxuGroup = 8;

// A matrix of f32, which the MXU rounds to bf16, or of bf16.
struct MxuOperand {
  const void* elements;
  int64_t stride;  // between rows, in elements
  bool is_bf16 = false;

  MxuOperand from(int64_t row, int64_t column) const {
    return {static_cast<const char*>(elements) + (row * stride + column) * (is_bf16 ? 2 : 4),
            stride, is_bf16};
  }
};

// One pass through the MXU.
struct MxuPass {
  MxuOperand lhs;  // [m, depth]
  MxuOperand rhs;  // [depth, n]
  int64_t m, n, depth;
};

// sums[m, n] += the pass. Each of its outputs starts at zero, takes a group of products at a time
// in f64, and rounds to 24 bits after each group. Past a depth of 128, the groups of the two halves
// take turns. `depth` is at most 256.
void add_mxu_pass(const FloatRules& rules, const MxuPass& pass, float* sums);

}  // namespace plsim::semantics
