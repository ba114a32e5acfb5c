#pragma once

#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {

// Binds the kernel's body inside the loop over its grid, with the copies of its windows:
//
//   work out the next step's block indices
//   start fetching the next step's inputs
//   wait for this step's inputs
//   run the body
//   start writing back each output whose block changes
//   wait for the previous step's write-backs
//
// Returns how many ops a core runs besides those of its steps.
int64_t bind_pipeline(Binder& binder, const Kernel& kernel, Scopes& scopes);

}  // namespace plsim::sim::tpu
