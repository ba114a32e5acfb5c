#pragma once

#include "sim/exec/binder.h"

namespace plsim::sim::tpu {

// Scoped buffers and semaphores. Each has a fixed place on every core for the whole launch, as on
// the chip, so that a peer can address it.
class Scopes {
 public:
  // Runs `bind_body`, and then ends the life of what was allocated in it.
  void within(Binder& binder, const std::function<void()>& bind_body);
  // One result of `op`, in the innermost scope.
  Allocation& allocate(Binder& binder, const ir::Operation& op, size_t result, std::string name);

 private:
  std::vector<const Allocation*> open_;
};

}  // namespace plsim::sim::tpu
