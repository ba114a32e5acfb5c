#pragma once

#include "sim/exec/run.h"

// The cores of a TPU device. Its units count the TensorCores first, and then each SparseCore's
// scalar subcore and vector subcores.
namespace plsim::sim::tpu {

enum class CoreKind : uint8_t { kTensor, kScalar, kVector };

struct Unit {
  static Unit numbered(const semantics::Chip& chip, int number);
  int number(const semantics::Chip& chip) const;

  CoreKind kind = CoreKind::kTensor;
  int core = 0;
  int subcore = 0;
};

int unit_count(const semantics::Chip& chip);
inline bool is_subcore(const semantics::Chip& chip, int unit) { return unit >= chip.cores; }

CoreKind kind_of(const ir::Operation& function);
// The kind of core that has the ref, if its type names one.
std::optional<CoreKind> stated_home(const ir::Type& type);

// The same view of what another core has, on any device.
View seen_at(Run& run, View view, const Agent& peer);

// A TensorCore or a subcore.
class TpuThread : public Thread {
 public:
  TpuThread(Run& run, const Agent& agent) : Thread(run, mix(agent.device, agent.unit), agent) {}

  Channel& channel_to(const Agent& peer);

 private:
  std::map<std::pair<int, int>, Channel> channels_;
};

}  // namespace plsim::sim::tpu
