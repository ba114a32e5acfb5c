#pragma once

#include <string>

#include "sim/memory/vector.h"

namespace plsim::sim {

// One element as printf shows it, or "undefined".
std::string element_text(const Vector& value, ir::ElementType element, int64_t index,
                         bool is_unsigned);

// A whole value as XLA writes a literal: "s32[] 3", or "f32[2,2] {" and a line for each row.
std::string literal_text(const Vector& value, const ir::Type& type);

}  // namespace plsim::sim
