#pragma once

#include "sim/exec/program.h"

namespace plsim::sim::tpu {

int64_t padded_bytes(const Allocation& allocation);

// The most that one core holds at once in VMEM and in SMEM. It is a lower bound: the compiler
// also spills registers there.
std::vector<MemoryDemand> memory_demands(const Program& program);

}  // namespace plsim::sim::tpu
