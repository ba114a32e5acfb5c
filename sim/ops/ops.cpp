#include "sim/ops/ops.h"

namespace plsim::sim {

bool define_common_op(Binder& b, const ir::Operation& op) {
  switch (op.code) {
#define COMMON_OP(code, ...) \
  case ir::OpCode::code:     \
    code(b, op);             \
    return true;
#include "ir/ops.def"
    default:
      if (ir::is_elementwise(op.code)) elementwise_op(b, op);
      return ir::is_elementwise(op.code);
  }
}

}  // namespace plsim::sim
