#pragma once

#include "sim/tpu/kernel.h"
#include "sim/tpu/scopes.h"

// The ops that only a TensorCore has. sim/ops/ops.h says how a function defines one.
namespace plsim::sim::tpu {

class CoreBinder final : public Binder {
 public:
  explicit CoreBinder(Program& program)
      : Binder(program), kernel(std::make_shared<const Kernel>(program)) {}

  const std::shared_ptr<const Kernel> kernel;
  Scopes scopes;

 private:
  bool define(const ir::Operation& op) override;
};

#define TPU_OP(code, ...) void code(CoreBinder& b, const ir::Operation& op);
#include "ir/ops.def"

}  // namespace plsim::sim::tpu
