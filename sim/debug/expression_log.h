#pragma once

#include <map>

#include "sim/exec/thread.h"
#include "sim/trace/snapshot.h"

namespace plsim::sim::debug {

// The latest value that each thread has for some expressions of the kernel's source. JAX keeps no
// names of variables, but it notes which expression each op comes from.
class ExpressionLog {
 public:
  struct Latest {
    std::optional<trace::Snapshot> value;  // empty if it has several, or none
    std::vector<ir::SourceLine> calls;     // from that op outwards, up to the expression
    int64_t when;
  };

  ExpressionLog(const Program& program, std::span<const ir::SourceLine> expressions);

  void before_instruction(const Thread& thread, size_t position);
  void forget(const Thread& thread) { latest_.erase(thread.id); }
  const Latest* find(uint64_t thread, size_t expression) const;

 private:
  struct Tap {
    size_t expression;
    const ir::Operation* op;
    size_t depth;
    bool has_value;
  };

  const Program& program_;
  // By the first instruction after the op, which may have none of its own.
  std::map<size_t, std::vector<Tap>> taps_;
  std::unordered_map<uint64_t, std::map<size_t, Latest>> latest_;
  std::unordered_map<uint64_t, int64_t> grid_steps_;
  int64_t clock_ = 0;
};

}  // namespace plsim::sim::debug
