#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "ir/type.h"
#include "semantics/chip.h"
#include "semantics/reduction.h"

namespace plsim::semantics {

// Reduces `count` elements over the devices' copies. A float sum is exact and rounded once.
// Returns whether the bits are certain, though PTX fixes neither order nor rounding.
using MultimemKernel =
    std::function<bool(std::span<const void* const> copies, void* result, size_t count)>;

// Throws Unsupported for a combination that the chip's multimem.ld_reduce does not have.
MultimemKernel multimem_kernel(const Chip& chip, Combiner combiner, ir::ElementType type);
// The float sum, one element at a time. It is slow: the fast kernel is tested against it.
MultimemKernel reference_multimem_sum(const Chip& chip, ir::ElementType type);

struct Interval {
  double low = 0;
  double high = 0;
};

// Holds the sum of `terms`, which are values of `type`, however they are ordered and grouped, if
// each addition rounds to nearest in `type` or in a wider one. Both ends are values of `type`, or
// infinite where a partial sum may overflow; both are NaN if the sum must be.
Interval sum_bounds(ir::ElementType type, std::span<const double> terms);

}  // namespace plsim::semantics
