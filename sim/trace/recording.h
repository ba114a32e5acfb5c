#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "sim/launch/launch.h"

namespace plsim::sim::trace {

// All that is needed to run one launch again, under the schedule that is most worth seeing.
struct Recording {
  struct Inputs {
    int device;
    bool is_packed;
    std::vector<std::vector<std::byte>> arrays;
  };

  // Make it before the launch, which overwrites aliased inputs and the devices' state.
  Recording(const Program& program, Options options, std::span<const Call> calls,
            std::vector<DeviceState> states);

  std::shared_ptr<const Program> program;
  Options options;
  std::vector<Inputs> inputs;
  std::vector<DeviceState> states;
  int64_t bytes = 0;
  // Recorder::keep fills in the rest.
  LaunchRecord record;
  Schedule schedule;
  int64_t number = 0;  // among all the machine's launches, from 1
};

// The one that gave the launch's outputs.
Schedule first_schedule(const Options& options, const LaunchRecord& record);

// Keeps the launches of a machine. Any host thread may call it.
class Recorder {
 public:
  // Launches without findings are kept up to these limits, and the others up to twice as much.
  static constexpr int64_t kMaxLaunches = 1000;
  static constexpr int64_t kMaxBytes = int64_t{1} << 30;

  void keep(std::shared_ptr<Recording> recording, const LaunchRecord& record);

  std::vector<std::shared_ptr<Recording>> recordings() const;
  // How many it was offered, kept or not.
  int64_t launches() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Recording>> recordings_;
  int64_t launches_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace plsim::sim::trace
