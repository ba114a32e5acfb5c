#pragma once

#include <set>
#include <string>
#include <vector>

#include "sim/machine.h"

// Small kernels in a short notation, which stands for MLIR's generic form. Each line is one of:
//
//   input|output|scratch NAME TYPE
//   [RESULT ... =] OP OPERAND ... [{ATTRIBUTES}] [-> TYPE ...] [do [ARGUMENT:TYPE ...]]
//   else [ARGUMENT:TYPE ...]       starts the next region
//   end
//   map step|odd|half              the next index map: the grid index, modulo 2, or over 2
//
// An operand is a name, an i32 such as 7, or an index such as @7; `|` ends a group of operands.
// vmem<8xi32> is a ref in that space, and its elements may be `sem`, `dma` or `barrier`.
// A line that starts with - is only in the buggy twin, and one with + only in the fixed one.
// A finding must name the lines that end with !.
namespace plsim::sim::testing {

using Words = std::vector<int32_t>;

struct Sketch {
  std::string chip;
  std::string text;
  std::string attributes;  // of the kernel
};

enum class Twin : uint8_t { kBuggy, kFixed };

std::string ir_of(const Sketch& sketch, Twin twin = Twin::kFixed);

struct Simulated {
  LaunchRecord record;
  std::vector<std::vector<Words>> outputs;  // by device

  const Words& output(size_t index = 0) const { return outputs[0][index]; }
};

// Word i of each input is 100 * device + i.
Simulated simulate(Machine& machine, const Program& program);
Simulated simulate(const Sketch& sketch, Twin twin = Twin::kFixed, Options options = {});

// The first output of the first device, from a run that must be clean.
Words output_of(const Sketch& sketch);

// On several seeds, the buggy twin gives a finding of `kind` at the marked lines, and the fixed one
// gives nothing. Returns the finding.
Finding check_twins(const Sketch& sketch, Kind kind, Options options = {});

}  // namespace plsim::sim::testing
