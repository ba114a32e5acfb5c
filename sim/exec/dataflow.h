#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/operation.h"

namespace plsim::sim {

// Which ops matter, and when each value has had its last use.
class Liveness {
 public:
  explicit Liveness(const ir::Operation& module);

  // Pallas lowers every store as a swap. Its unused load must not count as a read.
  bool is_dead(const ir::Operation& op) const { return dead_.contains(&op); }
  bool is_used(const ir::Value* value) const { return used_.contains(value); }
  // A use inside a loop or branch counts as a use by the whole of it.
  std::span<const ir::Value* const> dying_after(const ir::Operation& op) const;

  // Whether nothing can write what `load` has read, until its value has had its last use.
  bool keeps_its_memory(const ir::Operation& load,
                        std::span<const std::unique_ptr<ir::Operation>> following,
                        bool roots_may_alias) const;

 private:
  void visit_backward(const ir::Operation& op);

  std::unordered_set<const ir::Operation*> dead_;
  std::unordered_set<const ir::Value*> used_;
  std::unordered_map<const ir::Operation*, std::vector<const ir::Value*>> dying_;
};

// The allocation or parameter that a ref views, or null if only the run can tell.
const ir::Value* root_of(const ir::Value* ref);

// Whether `kernel` may write through its parameter `ref`.
bool may_write(const ir::Operation& kernel, const ir::Value& ref);

// Of all the ops inside `outer` that run. Their groups of operands are mixed up.
ir::Effects effects_within(const ir::Operation& outer, const Liveness& liveness);

// For each value that a while loop carries: whether its condition, or anything that it does, can
// depend on it. A count of tries that is only returned does not steer.
std::vector<bool> steering_values(const ir::Operation& loop);

}  // namespace plsim::sim
