#pragma once

#include "semantics/matmul.h"

namespace plsim::semantics {

// tcgen05's MXFP4 and NVFP4 product, after MMA-Sim (arXiv:2511.10909). An instruction sums four
// runs of 16 products exactly, and adds those to the accumulator as a block that keeps 35 bits.
MatmulKernel fp4_kernel(const MatmulSpec& spec);

}  // namespace plsim::semantics
