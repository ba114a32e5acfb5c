#pragma once

#include "sim/exec/dataflow.h"
#include "sim/tpu/kernel.h"

namespace plsim::sim::tpu {

// Into how many shares (sim/exec/share.h) the grid may be cut, so that each is worth a host thread.
int64_t most_shares(const Program& program, const Kernel& kernel, const Liveness& liveness);

}  // namespace plsim::sim::tpu
