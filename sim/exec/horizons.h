#pragma once

#include "sim/exec/legacy.h"
#include "sim/exec/observer.h"

namespace plsim::sim {

class Run;

// Translates between the clocks of a run and horizons, which last from one launch to the next.
class Horizons final : public Observer {
 public:
  explicit Horizons(Run& run) : run_(run) {}

  // Call once the run has its devices, and before anything else.
  void begin();

  // Whoever acquires this gains the horizon. All are made before the first `grant`.
  const Knowledge& token_for(const Horizon& horizon);
  // The owner, and all whose horizons include `use`, come after `epoch`.
  void grant(int owner, const Use& use, const Knowledge& epoch);

  bool knows_entry(const Timeline& timeline, int device) const {
    return timeline.knows(entries_[device]);
  }
  // Whether the thread comes after that launch's entry. `id` is the device's number in the mesh.
  bool has_seen(const Timeline& timeline, int id, int64_t launch) const;

  // These two are for the end of the run.
  void settle();
  Horizon of(const Knowledge& knowledge) const;

  void on_access(const Access& access) override;

 private:
  struct Token {
    Horizon horizon;
    Epoch epoch;
    Knowledge knowledge;
  };

  // The accesses to one array.
  struct Touches {
    Clock ends;
    Epoch last;
    std::vector<CompletionPtr> completions;
    bool has_ended = true;
  };

  Run& run_;
  std::vector<Epoch> entries_;  // by device
  std::deque<Token> tokens_;
  std::vector<std::map<size_t, Touches>> touches_;  // by device, and the array's allocation
};

}  // namespace plsim::sim
