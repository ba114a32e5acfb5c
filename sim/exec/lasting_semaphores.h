#pragma once

#include <unordered_map>

#include "sim/exec/legacy.h"
#include "sim/exec/observer.h"

namespace plsim::sim {

class Run;

// Carries the signals and the DMAs of the semaphores that outlive a launch into the next one.
class LastingSemaphores final : public Observer {
 public:
  explicit LastingSemaphores(Run& run) : run_(run) {}

  // Call as the run starts, with the count that earlier launches have left.
  void add(Semaphore& semaphore, LastingKey key, int64_t count);
  // The key of one that has been added, or null.
  const LastingKey* key_of(const Gate& gate) const;

  // Announces the accesses of the DMAs in flight. Then gives the semaphores their counts.
  void resume_accesses();
  void resume_counts();
  // Puts what is left into the devices' legacies.
  void bequeath();

  void on_access(const Access& access) override;

 private:
  struct Lasting {
    Semaphore* semaphore;
    LastingKey key;
    int64_t count;
    std::vector<std::pair<int64_t, const Knowledge*>> signals;
    std::vector<std::pair<std::shared_ptr<const OpenDma>, const Knowledge*>> dmas;
  };

  struct Ends {
    CompletionPtr source, target;
  };

  struct Reach {
    CompletionPtr completion;
    const Buffer* buffer;
    AccessKind kind;
    std::vector<Interval> bytes;
  };

  const Ends& ends_of(const std::shared_ptr<const OpenDma>& dma);
  void bequeath_signals(const Lasting& lasting, Legacy& legacy) const;
  std::shared_ptr<const OpenDma> open(const Lasting& lasting, const DmaEnd& end);

  Run& run_;
  std::map<uint64_t, Lasting> semaphores_;  // by the gate's id
  std::map<const OpenDma*, Ends> ends_;
  std::unordered_map<const Completion*, std::shared_ptr<const OpenDma>> inherited_;  // by source
  std::unordered_map<const Completion*, Reach> reaches_;
  size_t reaches_kept_ = 0;
};

}  // namespace plsim::sim
