#pragma once

#include "sim/exec/program.h"

namespace plsim::sim::tpu {

int64_t padded_bytes(const Allocation& allocation);

// The buffers of the newest part, in the nest of scopes that needs the most of a memory.
std::vector<MemoryDemand::Part> largest_nest(const Program& program, ir::MemorySpace space,
                                             int64_t (*bytes_of)(const Allocation&) = padded_bytes);

// The most that one core holds at once in VMEM and in SMEM. It is a lower bound: the compiler
// also spills registers there.
std::vector<MemoryDemand> memory_demands(const Program& program);

}  // namespace plsim::sim::tpu
