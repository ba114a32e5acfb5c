#include "sim/trace/recording.h"

#include <algorithm>

namespace plsim::sim::trace {
namespace {

// That of the first error, or else of the first warning, or else the one that gave the outputs.
Schedule schedule_to_show(const Options& options, const LaunchRecord& record) {
  const auto error = std::find_if(record.findings.begin(), record.findings.end(),
                                  [](const Finding& finding) { return finding.is_error(); });
  const auto finding = error != record.findings.end() ? error : record.findings.begin();
  if (finding != record.findings.end() && !finding->schedule.empty())
    return Schedule::parse(finding->schedule);
  return first_schedule(options, record);
}

}  // namespace

Schedule first_schedule(const Options& options, const LaunchRecord& record) {
  if (record.replayed && options.replay) return *options.replay;
  if (options.schedules == Options::kAllSchedules) return {.policy = Policy::kPath};
  return {.policy = options.policy, .seed = options.seed, .is_lazy = true};
}

Recording::Recording(const Program& program, Options options, std::span<const Call> calls,
                     std::vector<DeviceState> states)
    : program(program.shared_from_this()), options(std::move(options)), states(std::move(states)) {
  this->options.control = std::make_shared<Control>();  // the machine's may be cancelled
  for (const Call& call : calls) {
    Inputs& copy = inputs.emplace_back(Inputs{call.device, call.is_packed});
    for (const std::span<const std::byte> array : call.inputs) {
      copy.arrays.emplace_back(array.begin(), array.end());
      bytes += std::ssize(array);
    }
  }
}

void Recorder::keep(std::shared_ptr<Recording> recording, const LaunchRecord& record) {
  const std::lock_guard lock(mutex_);
  recording->number = ++launches_;
  const int64_t room = record.findings.empty() && !record.failed() ? 1 : 2;
  const bool is_bad_input = record.refusal && record.refusal->outcome == Outcome::kBadInput;
  if (is_bad_input || std::ssize(recordings_) >= room * kMaxLaunches ||
      bytes_ >= room * kMaxBytes) {
    return;
  }
  recording->record = record;
  recording->schedule = schedule_to_show(recording->options, record);
  bytes_ += recording->bytes;
  recordings_.push_back(std::move(recording));
}

std::vector<std::shared_ptr<Recording>> Recorder::recordings() const {
  const std::lock_guard lock(mutex_);
  return recordings_;
}

int64_t Recorder::launches() const {
  const std::lock_guard lock(mutex_);
  return launches_;
}

}  // namespace plsim::sim::trace
