#pragma once

#include "sim/tpu/kernel.h"

// The ops that only a TPU has, each set as a Binder::OpSet.
namespace plsim::sim::tpu {

bool bind_accesses(Binder& binder, const ir::Operation& op);
bool bind_dmas(Binder& binder, const ir::Operation& op, const Kernel& kernel);
bool bind_convolution(Binder& binder, const ir::Operation& op);
// The matrix unit, the random number generator, printing, and questions about the launch.
bool bind_units(Binder& binder, const ir::Operation& op);

// Scoped buffers and semaphores. Each has a fixed place on every core for the whole launch, as on
// the chip, so that a peer can address it.
class Scopes {
 public:
  bool bind(Binder& binder, const ir::Operation& op);
  // Runs `bind_body`, and then ends the life of what was allocated in it.
  void within(Binder& binder, const std::function<void()>& bind_body);

 private:
  Allocation& allocate(Binder& binder, const ir::Operation& op, size_t result, std::string name);
  void bind_union(Binder& binder, const ir::Operation& op);

  std::vector<const Allocation*> open_;
};

}  // namespace plsim::sim::tpu
