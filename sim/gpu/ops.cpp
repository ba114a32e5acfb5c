#include "sim/gpu/ops.h"

#include "sim/ops/ops.h"

namespace plsim::sim::gpu {

bool WarpgroupBinder::define(const ir::Operation& op) {
  switch (op.code) {
#define GPU_OP(code, ...) \
  case ir::OpCode::code:  \
    code(*this, op);      \
    return true;
#include "ir/ops.def"
    default:
      return define_common_op(*this, op);
  }
}

}  // namespace plsim::sim::gpu
