#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sim/schedule/scheduler.h"

namespace plsim::sim {

enum class Policy : uint8_t {
  kRandom,    // threads run in bursts, and copies tend to land late
  kPriority,  // one order of actors, reshuffled now and then
  kEarliest,  // copies land at once
  kLatest,    // copies land when nothing else can move
  kLockstep,  // threads take turns, and copies land at once
  kPath,      // follows a list of choices
};

// Thrown by the scheduler of a path that asks for an option which does not exist.
struct PathDoesNotFit {};

// Throws BadInput, which lists the policies, for an unknown name.
Policy policy_named(std::string_view name);

// All that is needed to repeat one run of one kernel.
struct Schedule {
  Policy policy = Policy::kRandom;
  uint64_t seed = 0;
  std::vector<size_t> path;
  uint32_t kernel = 0;       // a hash of its name and its first device
  uint64_t launch = 0;       // how many launches of that name the device had before
  uint32_t fingerprint = 0;  // a hash of its ops, and of what the choices turned out to be
  bool is_lazy = false;      // see Scheduler; it is noted only where it has made a difference

  // v1.KERNEL.LAUNCH.POLICY.SEED.FINGERPRINT, where a path stands in the seed's place as 0-2-1.
  // The policy of a lazy one ends in _lazy.
  std::string to_string() const;
  static Schedule parse(std::string_view text);

  std::unique_ptr<Scheduler> make_scheduler() const;
};

}  // namespace plsim::sim
