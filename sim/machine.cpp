#include "sim/machine.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <future>

#include "sim/debug/non_finite.h"
#include "sim/report/render.h"

namespace plsim::sim {
namespace {

const Refusal kInterrupted{Outcome::kBadInput, "the simulation was interrupted"};

}  // namespace

Machine::Machine(const semantics::Chip& chip, Options options)
    : chip_(chip), options_(std::move(options)) {
  for (const WarnRule& rule : options_.warn) {
    if (rule.kind == Kind::kDeadlock)
      throw BadInput("a deadlock cannot be a warning: the launch has no result");
  }
}

// As on a chip, launches that use a device's lasting semaphores take turns on it.
std::vector<DeviceState> Machine::borrow_states(Lock& lock, const Program& program,
                                                std::span<const Call> calls) {
  std::vector<DeviceState> states(calls.size());
  if (!program.uses_device_state) return states;
  const auto is_lent = [&](const Call& call) { return devices_[call.device].is_lent; };
  changed_.wait(lock, [&] { return std::ranges::none_of(calls, is_lent); });
  for (size_t i = 0; i < calls.size(); ++i) {
    Lasting& device = devices_[calls[i].device];
    device.is_lent = true;
    states[i] = lend_state(device.state, program, calls[i]);
  }
  return states;
}

bool Machine::run(const Program& program, const std::string& digest, std::span<const Call> calls) {
  if (is_cancelled()) return false;
  Lock lock(mutex_);
  std::vector<DeviceState> states = borrow_states(lock, program, calls);
  const uint64_t number = devices_[calls[0].device].launches[program.name];
  for (const Call& call : calls) ++devices_[call.device].launches[program.name];
  const std::shared_ptr<Execution> execution = execution_of(calls[0]);
  ++running_;
  last_started_ = program.name;
  options_.control->ops = options_.control->grid_steps = 0;
  lock.unlock();

  LaunchRecord record{.name = program.name, .digest = digest, .ir = program.text};
  for (const Call& call : calls) record.devices.push_back(call.device);
  std::shared_ptr<trace::Recording> recording;
  std::shared_ptr<EarlierLaunch> self;
  std::vector<DeviceState> unchanged;
  try {
    if (execution)
      self = std::make_shared<EarlierLaunch>(EarlierLaunch{program.shared_from_this()});
    for (size_t i = 0; execution && i < calls.size(); ++i)
      states[i].legacy = execution->lend(calls[i].device, self);
    if (states[0].legacy.is_dropped) unchanged = states;
    const Control& control = *options_.control;
    const debug::Sought sought{control.nan_seekers > 0, control.infinity_seekers > 0};
    const bool seeks = (sought.nans || sought.infinities) && !states[0].legacy.is_dropped;
    if (recorder || seeks)
      recording = std::make_shared<trace::Recording>(program, options_, calls, states);
    launch(program, options_, calls, states, number, record);
    if (seeks && !record.failed())
      debug::seek_non_finite(sought, calls, *recording, control, record);
  } catch (const std::exception&) {
    record.refusal = Refusal::of_current_exception("`" + program.name + "`");
  }
  if (is_cancelled() && !record.failed()) record.refusal = kInterrupted;

  if (!unchanged.empty()) states = std::move(unchanged);
  std::vector<Legacy> legacies;
  legacies.reserve(states.size());
  for (DeviceState& state : states) {
    state.legacy.has_halted |= record.refusal.has_value();
    legacies.push_back(std::move(state.legacy));
  }

  lock.lock();
  for (size_t i = 0; program.uses_device_state && i < calls.size(); ++i) {
    Lasting& device = devices_[calls[i].device];
    return_state(device.state, std::move(states[i]));
    device.is_lent = false;
  }
  if (program.uses_device_state) changed_.notify_all();
  --running_;
  ++ended_;
  if (recording && recorder) recorder->keep(recording, record);
  const LaunchRecord& kept = conclude(std::move(record), number);
  if (self) self->record = &kept;
  for (size_t i = 0; execution && i < calls.size(); ++i)
    execution->take_back(calls[i].device, std::move(legacies[i]));
  return !kept.failed();
}

std::shared_ptr<Execution> Machine::execution_of(const Call& call) const {
  const auto found = call.execution ? executions_.find(*call.execution) : executions_.end();
  return found == executions_.end() ? nullptr : found->second;
}

void Machine::obey(int64_t number, int device, const Command& command) {
  Lock lock(mutex_);
  std::shared_ptr<Execution>& entry = executions_[number];
  if (!entry) entry = std::make_shared<Execution>(log, options_);
  const std::shared_ptr<Execution> execution = entry;
  lock.unlock();
  if (!execution->obey(device, command)) return;
  lock.lock();
  executions_.erase(number);
}

const LaunchRecord& Machine::conclude(LaunchRecord record, uint64_t number) {
  if (options_.echo && !record.printed.empty()) {
    std::FILE* stream = chip_.prints_to_stderr() ? stderr : stdout;
    std::fwrite(record.printed.data(), 1, record.printed.size(), stream);
    std::fflush(stream);
  }
  const LaunchRecord& kept = log.add(std::move(record), number);
  if (kept.failed()) last_failed_ = &kept;
  return kept;
}

bool Machine::join(const Program& program, const std::string& digest, int64_t number, Call call) {
  if (program.signature.devices == 1) return run(program, digest, {&call, 1});
  if (is_cancelled()) return false;
  const std::pair key(number, digest);
  Lock lock(mutex_);
  const std::shared_ptr<Meeting> meeting =
      meetings_.try_emplace(key, std::make_shared<Meeting>()).first->second;
  meeting->calls.push_back(std::move(call));
  if (std::ssize(meeting->calls) == program.signature.devices) {
    meetings_.erase(key);
    meeting->is_closed = true;
    lock.unlock();
    std::sort(meeting->calls.begin(), meeting->calls.end(),
              [](const Call& a, const Call& b) { return a.device < b.device; });
    // On a new thread, since each of XLA's would keep the memory of the launches that fell to it.
    const bool succeeded = std::async([&] { return run(program, digest, meeting->calls); }).get();
    lock.lock();
    meeting->succeeded = succeeded;
  }
  while (!meeting->succeeded) {
    const auto activity = std::pair(ended_, meeting->calls.size());
    changed_.wait_for(lock, patience, [&] {
      return meeting->succeeded || (is_cancelled() && !meeting->is_closed);
    });
    const bool is_idle = running_ == 0 && activity == std::pair(ended_, meeting->calls.size());
    if (meeting->is_closed || !(is_idle || is_cancelled())) continue;
    meetings_.erase(key);
    give_up(program, *meeting);
  }
  changed_.notify_all();
  return *meeting->succeeded;
}

void Machine::give_up(const Program& program, Meeting& meeting) {
  meeting.is_closed = true;
  meeting.succeeded = false;
  if (is_cancelled()) return;
  LaunchRecord record{.name = program.name};
  for (const Call& call : meeting.calls) {
    record.devices.push_back(call.device);
    for (const std::span<std::byte> output : call.outputs)
      std::fill(output.begin(), output.end(), std::byte{0});
  }
  std::sort(record.devices.begin(), record.devices.end());
  record.refusal = {
      Outcome::kUnsupported,
      fmt::format(
          "`{}` communicates, so all {} devices of the mesh must launch it, and only device {} did",
          program.name, program.signature.devices, fmt::join(record.devices, ", "))};
  conclude(std::move(record), 0);
}

void Machine::cancel() {
  const Lock lock(mutex_);
  options_.control->cancelled = true;
  changed_.notify_all();
}

std::optional<Refusal> Machine::refusal() const {
  bool has_replayed = false;
  for (const LaunchRecord* record : log.records()) {
    if (record->refusal) return record->refusal;
    has_replayed |= record->replayed;
  }
  if (is_cancelled()) return kInterrupted;
  if (!options_.replay || has_replayed) return std::nullopt;
  return Refusal{Outcome::kBadInput,
                 fmt::format("the schedule {} fits no launch here", options_.replay->to_string())};
}

std::string Machine::last_failure() {
  const Lock lock(mutex_);
  if (!last_failed_) return kInterrupted.reason;
  const auto error = std::ranges::find_if(last_failed_->findings, &Finding::is_error);
  if (error != last_failed_->findings.end()) return render(*error);
  return last_failed_->refusal.value_or(kInterrupted).reason;
}

Machine::Activity Machine::activity() {
  const Lock lock(mutex_);
  return {running_ > 0 ? last_started_ : "", ended_, options_.control->ops,
          options_.control->grid_steps};
}

}  // namespace plsim::sim
