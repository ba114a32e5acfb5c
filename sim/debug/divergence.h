#pragma once

#include "sim/debug/terms.h"

namespace plsim::sim::debug {

// Where two runs of a launch part, on the way to the first element of an output that differs.
struct Divergence {
  enum class Cause : uint8_t { kResult, kOps, kOperand, kPosition, kInputs, kOpaque };

  std::string element;
  std::array<std::string, 2> values;
  Cause cause;
  std::array<Wording::Step, 2> sides;
  // Of what that op gives, or else of the output: a flag for each element that differs.
  ir::Shape shape;
  std::vector<uint8_t> differences;
  bool pictures_the_output;
};

// Empty if the outputs are equal.
std::optional<Divergence> divergence_of(Ledger& first, Ledger& second);

}  // namespace plsim::sim::debug
