#pragma once

#include <memory>
#include <string_view>

#include "ir/operation.h"

namespace plsim::ir {

inline constexpr size_t kMaxTextBytes = size_t{256} << 20;

// Parses MLIR's generic form into a verified builtin.module. Throws IrError, with line and column,
// for bad IR, and Unsupported for a valid type that plsim does not model.
std::unique_ptr<Operation> parse(std::string_view text);

}  // namespace plsim::ir
