#include "sim/trace/gate_log.h"

namespace plsim::sim::trace {

int64_t GateLog::note(const Gate& gate, int32_t step) {
  History& history = histories_[gate.id];
  const int64_t change = gate.level - history.level;
  history.level = gate.level;
  if (change > 0 || (change == 0 && as_barrier(gate))) {
    history.rises.push_back({step, history.raised, history.raised + std::max<int64_t>(change, 1)});
    history.raised += change;
  }
  return change;
}

std::vector<int32_t> GateLog::sources(const Gate& gate, int64_t level) const {
  const auto known = histories_.find(gate.id);
  if (known == histories_.end()) return {};
  const History& history = known->second;
  // A semaphore's wait takes the oldest units that are left. Others wait for one unit, a phase.
  const int64_t end = history.raised - history.level + level;
  const int64_t begin = end - (as_semaphore(gate) ? level : 1);
  auto rise = std::partition_point(history.rises.begin(), history.rises.end(),
                                   [&](const Rise& each) { return each.begin < end; });
  std::vector<int32_t> steps;
  while (rise != history.rises.begin() && (--rise)->end > begin && steps.size() < kMaxSources) {
    if (rise->step >= 0) steps.push_back(rise->step);
  }
  return steps;
}

}  // namespace plsim::sim::trace
