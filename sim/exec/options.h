#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "sim/report/warn_rule.h"
#include "sim/schedule/schedule.h"

namespace plsim::sim {

class Profile;

// For other host threads: how far the running launch is, and a way to end it and all later ones.
struct Control {
  std::atomic<int64_t> ops = 0, grid_steps = 0;
  std::atomic<bool> cancelled = false;
  // How many ask for a search of the outputs: the block's settings, and programs that are running.
  std::atomic<int> nan_seekers = 0, infinity_seekers = 0;
};

struct Options {
  static constexpr int64_t kAllSchedules = 0;

  uint64_t seed = 0;
  Policy policy = Policy::kRandom;  // of the first schedule
  int64_t schedules = 1;
  int64_t exhaustive_limit = 10000;       // runs after which kAllSchedules gives up
  int64_t max_steps = 100'000'000;        // of one loop
  int64_t max_bytes = int64_t{16} << 30;  // of the scratch buffers and values of a launch
  std::shared_ptr<Control> control = std::make_shared<Control>();
  std::shared_ptr<Profile> profile;  // if there is one, what each op does is counted in it
  std::optional<Schedule> replay;
  std::vector<WarnRule> warn;
  bool strict = false;               // follow the emitted PTX, and assume no order between DMAs
  bool check = true;                 // deadlocks and out-of-bounds accesses are reported either way
  bool refusals_are_errors = false;  // those of the TPU compiler
  bool echo = true;                  // write what kernels print where the chip would
};

}  // namespace plsim::sim
