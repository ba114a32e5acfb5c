#include "sim/sparsecore/ops.h"

#include "sim/ops/ops.h"
#include "sim/sparsecore/parallel_loops.h"

namespace plsim::sim::sparsecore {

void SubcoreBinder::enter(const Body& body) {
  kind = body.kind;
  has_tc_tiling = body.function->int_or("plsim.tc_tiling", 1) != 0;
  has_push_streams = body.function->int_or("plsim.push_streams", 0) != 0;
}

bool SubcoreBinder::define(const ir::Operation& op) {
  using enum ir::OpCode;
  switch (op.code) {
#define SUBCORE_OP(code, ...)    \
  case code:                     \
    sparsecore::code(*this, op); \
    return true;
#include "ir/ops.def"
    case tpu_vector_store:
      subcore_vector_store(*this, op);
      return true;
    case tpu_enqueue_dma:
      subcore_enqueue_dma(*this, op);
      return true;
    case tpu_wait_dma:
      subcore_wait_dma(*this, op);
      return true;
    case tpu_memref_bitcast:
      subcore_memref_bitcast(*this, op);
      return true;
    case tpu_reduce_index:
      if (op.at("kind").as_text() != "find_first_set") break;
      sparsecore::tpu_all_reduce(*this, op);
      return true;
    case scf_for:
      if (!is_parallel_loop(op)) break;
      parallel_loop(*this, op);
      return true;
    case tpu_region:
    case memref_alloca:
    case memref_load:
    case memref_store:
    case tpu_sem_alloc:
    case tpu_sem_barrier:
    case tpu_sem_signal:
    case tpu_sem_wait:
    case tpu_wait_dma2:
    case tpu_memref_memory_space_is:
    case tpu_log:
    case tpu_log_buffer:
      return CoreBinder::define(op);
    default:
      break;
  }
  return define_common_op(*this, op);
}

}  // namespace plsim::sim::sparsecore
