#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "sim/execution/execution.h"
#include "sim/launch/launch.h"
#include "sim/report/launch_log.h"
#include "sim/trace/recording.h"

namespace plsim::sim {

// The simulated devices of one `simulate` block. Any host thread may call it.
class Machine {
 public:
  Machine(const semantics::Chip& chip, Options options);

  const semantics::Chip& chip() const { return chip_; }
  const Options& options() const { return options_; }

  // Runs a launch for which the caller has every device's arrays. Returns whether it succeeded.
  bool run(const Program& program, const std::string& digest, std::span<const Call> calls);

  // Brings one device's arrays to a launch, and returns when the launch has ended. The devices of
  // a kernel that communicates meet here, under a `meeting` number that they have in common, and
  // the last to come runs them all.
  bool join(const Program& program, const std::string& digest, int64_t meeting, Call call);

  // A step of the traced program that is running under the number `execution`.
  void obey(int64_t execution, int device, const Command& command);

  // Ends the launches that are running, and skips all later ones.
  void cancel();
  bool is_cancelled() const { return options_.control->cancelled; }

  // The first reason, apart from findings, why not all was simulated as it was asked for.
  std::optional<Refusal> refusal() const;
  // Why the latest launch to fail did so.
  std::string last_failure();

  struct Activity {
    std::string kernel;  // that started last, if any is running
    uint64_t launches_ended;
    int64_t ops, grid_steps;
  };
  Activity activity();

  LaunchLog log;
  // How long a device waits for the others while none of them is running a kernel.
  std::chrono::milliseconds patience = std::chrono::seconds(60);
  // Keeps the launches for a tracer or a debugger, if it is set before they start.
  std::shared_ptr<trace::Recorder> recorder;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Lasting {
    DeviceState state;
    bool is_lent = false;
    std::map<std::string, uint64_t> launches;  // how many have started, by the kernel's name
  };

  struct Meeting {
    std::vector<Call> calls;
    bool is_closed = false;
    std::optional<bool> succeeded;
  };

  std::vector<DeviceState> borrow_states(Lock& lock, const Program& program,
                                         std::span<const Call> calls);
  std::shared_ptr<Execution> execution_of(const Call& call) const;
  const LaunchRecord& conclude(LaunchRecord record, uint64_t number);
  void give_up(const Program& program, Meeting& meeting);

  const semantics::Chip& chip_;
  const Options options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int64_t, std::string>, std::shared_ptr<Meeting>> meetings_;
  std::map<int, Lasting> devices_;
  std::map<int64_t, std::shared_ptr<Execution>> executions_;
  const LaunchRecord* last_failed_ = nullptr;
  std::string last_started_;
  int running_ = 0;
  uint64_t ended_ = 0;
};

}  // namespace plsim::sim
