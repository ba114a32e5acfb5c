#pragma once

#include "sim/exec/binder.h"

// The ops that every kind of core has.
//
// An op is defined by the function of its name. That runs once for each use in a kernel, and emits
// what a thread then does each time it gets there.
namespace plsim::sim {

#define COMMON_OP(code, ...) void code(Binder& b, const ir::Operation& op);
#include "ir/ops.def"

void elementwise_op(Binder& b, const ir::Operation& op);

// Returns false if `op` is none of these.
bool define_common_op(Binder& b, const ir::Operation& op);

}  // namespace plsim::sim
