#include "sim/tpu/ops.h"

#include "sim/ops/ops.h"

namespace plsim::sim::tpu {

bool CoreBinder::define(const ir::Operation& op) {
  switch (op.code) {
#define TPU_OP(code, ...) \
  case ir::OpCode::code:  \
    code(*this, op);      \
    return true;
#include "ir/ops.def"
    default:
      return define_common_op(*this, op);
  }
}

}  // namespace plsim::sim::tpu
