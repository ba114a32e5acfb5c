#pragma once

#include "sim/exec/run.h"

namespace plsim::sim {

// Has the run fill in `tally.by_op`.
void count_ops(Run& run);

}  // namespace plsim::sim
