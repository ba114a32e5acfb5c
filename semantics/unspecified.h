#pragma once

#include <functional>

#include "ir/operation.h"
#include "semantics/chip.h"

namespace plsim::semantics {

// Takes an op's first and last operand. If the last is uniform, one element of it stands for all.
using OperandTest =
    std::function<bool(const void* first, const void* last, size_t count, bool is_last_uniform)>;

// Tells whether an elementwise op has operands for which nothing fixes its result, as a division
// by zero has. Empty if there are no such operands.
OperandTest unspecified_operands(const Chip& chip, const ir::Operation& op);

}  // namespace plsim::semantics
