#pragma once

#include "sim/exec/run.h"

namespace plsim::sim::sparsecore {

inline bool is_parallel_loop(const ir::Operation& op) {
  return op.code == ir::OpCode::scf_for && op.find("sc.parallel_access");
}

// Checks the promise of plsc.parallel_loop, that no iteration depends on another through memory.
// The loops tell it where they are.
class ParallelLoops final : public Observer {
 public:
  explicit ParallelLoops(Run& run);

  void enter(const Thread& thread);
  void begin_iteration(const Thread& thread, int64_t index);
  void leave(const Thread& thread);

  void on_access(const Access& access) override;
  void on_scope(const ScopeChange& change) override;

 private:
  // Every iteration of a run gets the next stamp. So an access is of an earlier iteration of a loop
  // if its stamp is in [first, current).
  struct Loop {
    const ir::Operation* op;
    uint64_t first, current;
    int64_t index;
  };
  struct Past {
    const ir::Operation* op = nullptr;
    uint64_t stamp = 0;
    int32_t index = 0;  // of the innermost loop
    uint8_t depth = 0;
    Via via{};
    bool operator==(const Past&) const = default;
  };
  using Pasts = std::array<Past, 3>;  // by AccessKind, with stores that add as atomics
  struct Nest {
    std::vector<Loop> loops;
    std::unordered_map<const Buffer*, IntervalMap<Pasts>> pasts;

    // The loop that leaves `past` in no order with the present, or null.
    const Loop* separating(const Past& past) const;
  };

  Nest& nest_of(const Agent& agent) { return nests_[agent.device * units_ + agent.unit]; }
  void report(const Access& access, Interval bytes, const Past& past, AccessKind kind,
              const Loop& loop);

  Run& run_;
  const int units_;
  std::vector<Nest> nests_;
  uint64_t stamps_ = 0;
};

}  // namespace plsim::sim::sparsecore
