#pragma once

#include "sim/tpu/kernel.h"
#include "sim/tpu/scopes.h"
#include "sim/tpu/units.h"

// The ops of a TensorCore, some of which subcores have too. sim/ops/ops.h says how a function
// defines one.
namespace plsim::sim::tpu {

class CoreBinder : public Binder {
 public:
  using Binder::Binder;

  CoreKind kind = CoreKind::kTensor;
  const Allocation* barrier = nullptr;
  Scopes scopes;

 protected:
  bool define(const ir::Operation& op) override;
};

#define TPU_OP(code, ...) void code(CoreBinder& b, const ir::Operation& op);
#include "ir/ops.def"

}  // namespace plsim::sim::tpu
