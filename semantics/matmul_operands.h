#pragma once

#include <cstdint>

#include "ir/type.h"
#include "semantics/matmul.h"

namespace plsim::semantics {

// The exact values of a product's operands, as row-major lhs[m, k] and rhs[k, n].
struct MatmulOperands {
  float* lhs;
  float* rhs;
};

// Takes floats of up to 32 bits and integers of up to 8. The values last until this thread's
// next call.
MatmulOperands widen_operands(const MatmulSpec& spec, const void* lhs, const void* rhs);
float* widen_lhs(const MatmulSpec& spec, const void* lhs);
float* widen_rhs(const MatmulSpec& spec, const void* rhs);

}  // namespace plsim::semantics
