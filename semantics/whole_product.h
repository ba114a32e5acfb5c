#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "semantics/matmul.h"

// Matrix products of any size, for the code around kernels. Each has the bits of a kernel that
// takes the whole contraction in one op.
namespace plsim::semantics {

// The arrays are dense and row-major, and the result is f32.
struct WholeProduct {
  const Chip& chip;
  MatmulSpec spec;
  const std::byte* lhs;
  const std::byte* rhs;
  float* result;
  std::function<bool()> is_cancelled;  // once it says so, the result is left unfinished

  // [batch, m, k] times [batch, k, n] gives [batch, m, n].
  void multiply_batches(int64_t batch) const;
  // [m, k] times [groups, k, n] gives [m, n]. Rows after the last group are zero.
  void multiply_groups_of_rows(std::span<const int32_t> sizes) const;
  // [m, k] times [k, n] gives [groups, m, n]: each group sums its own stretch of k.
  void multiply_groups_of_terms(std::span<const int32_t> sizes) const;
};

}  // namespace plsim::semantics
