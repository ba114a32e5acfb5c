#pragma once

#include "sim/exec/program.h"
#include "sim/memory/view.h"

// What an op has the chip do in vain.
namespace plsim::sim {

// The lanes of a TensorCore's vector registers that `type` takes and does not fill.
int64_t unused_lanes(const ir::Type& type);

// The FLOPs that a tpu.matmul spends on zeros, to fill whole passes of the MXU.
int64_t mxu_padding(const semantics::Chip& chip, const ir::Operation& matmul);

// The extra turns that a warpgroup's access takes at SMEM's banks, if `op` states its layout.
int64_t bank_conflicts(const ir::Operation& op, const View& view);

}  // namespace plsim::sim
