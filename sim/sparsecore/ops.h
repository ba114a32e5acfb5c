#pragma once

#include "sim/sparsecore/kernel.h"
#include "sim/tpu/ops.h"

// The ops of a subcore. sim/ops/ops.h says how a function defines one.
namespace plsim::sim::sparsecore {

class SubcoreBinder final : public tpu::CoreBinder {
 public:
  using CoreBinder::CoreBinder;

  void enter(const Body& body);

  bool has_tc_tiling = true;
  bool has_push_streams = false;

 private:
  bool define(const ir::Operation& op) override;
};

#define SUBCORE_OP(code, ...) void code(SubcoreBinder& b, const ir::Operation& op);
#include "ir/ops.def"

// Ops that a TensorCore has too, with another meaning.
void subcore_vector_store(SubcoreBinder& b, const ir::Operation& op);
void subcore_enqueue_dma(SubcoreBinder& b, const ir::Operation& op);
void subcore_wait_dma(SubcoreBinder& b, const ir::Operation& op);
void subcore_memref_bitcast(SubcoreBinder& b, const ir::Operation& op);
void parallel_loop(SubcoreBinder& b, const ir::Operation& op);

// For the label of an op that has just relied on an inference.
inline void note_inference(const Thread& t) { t.run.tally.unspecified.insert(t.site().op); }

}  // namespace plsim::sim::sparsecore
