#pragma once

#include <memory>
#include <string_view>

#include "sim/exec/program.h"

namespace plsim::sim {

// Parses and verifies kernel IR, and makes it ready to run on `chip`. Throws BadInput,
// Unsupported or InternalError.
std::shared_ptr<Program> compile(const semantics::Chip& chip, std::string_view text);

}  // namespace plsim::sim
