#include "sim/machine.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <future>

#include "sim/report/render.h"

namespace plsim::sim {

void LaunchLog::add(LaunchRecord record) {
  constexpr size_t kCompared = 64;
  const auto is_plain = [](const LaunchRecord& r) {
    return r.findings.empty() && r.printed.empty() && !r.replayed && !r.failed();
  };
  const auto same_note = [](const FidelityNote& a, const FidelityNote& b) {
    return a.op == b.op && a.lines == b.lines;
  };
  const auto is_twin = [&](const LaunchRecord& other) {
    return is_plain(record) && is_plain(other) && other.digest == record.digest &&
           other.name == record.name && other.devices == record.devices &&
           other.counters == record.counters && other.schedules == record.schedules &&
           std::ranges::equal(other.fidelity, record.fidelity, same_note);
  };
  const auto twin =
      std::find_if(records.end() - std::min(records.size(), kCompared), records.end(), is_twin);
  order.push_back(twin - records.begin());
  if (twin == records.end()) records.push_back(std::move(record));
}

Machine::Machine(const semantics::Chip& chip, Options options)
    : chip_(chip), options_(std::move(options)) {
  options_.progress = std::make_shared<Progress>();
  for (const WarnRule& rule : options_.warn) {
    if (rule.kind == Kind::kDeadlock)
      throw BadInput("a deadlock cannot be a warning: the launch has no result");
  }
}

bool Machine::run(const Program& program, const std::string& digest, std::span<const Call> calls) {
  std::vector<DeviceState> states;
  std::unique_lock lock(mutex_);
  for (const Call& call : calls) states.push_back(states_[call.device]);
  ++running_;
  last_started_ = program.name;
  options_.progress->ops = options_.progress->grid_steps = 0;
  lock.unlock();
  const auto recording =
      recorder ? std::make_shared<trace::Recording>(program, options_, calls, states) : nullptr;
  LaunchRecord record = launch(program, options_, calls, states, cancelled_);
  record.digest = digest;
  if (cancelled_ && !record.failed()) record.bad_input = "the simulation was interrupted";
  lock.lock();
  if (recording) recorder->keep(recording, record);
  --running_;
  ++ended_;
  for (size_t i = 0; i < calls.size(); ++i) states_[calls[i].device] = std::move(states[i]);
  if (options_.echo && !record.printed.empty()) {
    std::FILE* stream = chip_.prints_to_stderr() ? stderr : stdout;
    std::fwrite(record.printed.data(), 1, record.printed.size(), stream);
    std::fflush(stream);
  }
  const bool succeeded = !record.failed();
  log_.add(std::move(record));
  return succeeded;
}

bool Machine::join(const Program& program, const std::string& digest, int64_t number, Call call) {
  if (program.signature.devices == 1) return run(program, digest, {&call, 1});
  const std::pair key(number, digest);
  std::unique_lock lock(mutex_);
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
    changed_.wait_for(lock, patience,
                      [&] { return meeting->succeeded || (cancelled_ && !meeting->is_closed); });
    const bool is_idle = running_ == 0 && activity == std::pair(ended_, meeting->calls.size());
    if (meeting->is_closed || !(is_idle || cancelled_)) continue;
    meetings_.erase(key);
    give_up(program, *meeting);
  }
  changed_.notify_all();
  return *meeting->succeeded;
}

void Machine::give_up(const Program& program, Meeting& meeting) {
  meeting.is_closed = true;
  meeting.succeeded = false;
  LaunchRecord record{.name = program.name};
  for (const Call& call : meeting.calls) {
    record.devices.push_back(call.device);
    for (const std::span<std::byte> output : call.outputs)
      std::fill(output.begin(), output.end(), std::byte{0});
  }
  std::sort(record.devices.begin(), record.devices.end());
  record.unsupported = fmt::format(
      "`{}` communicates, so all {} devices of the mesh must launch it, and only device {} did",
      program.name, program.signature.devices, fmt::join(record.devices, ", "));
  log_.add(std::move(record));
}

void Machine::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  changed_.notify_all();
}

std::string Machine::last_failure() {
  const std::lock_guard lock(mutex_);
  for (auto record = log_.records.rbegin(); record != log_.records.rend(); ++record) {
    for (const Finding& finding : record->findings) {
      if (finding.is_error) return render(finding);
    }
    if (record->failed()) return record->bad_input + record->unsupported;
  }
  return "";
}

Machine::Activity Machine::activity() {
  const std::lock_guard lock(mutex_);
  return {running_ > 0 ? last_started_ : "", ended_, options_.progress->ops,
          options_.progress->grid_steps};
}

LaunchLog Machine::take_log() {
  const std::lock_guard lock(mutex_);
  return std::exchange(log_, {});
}

std::vector<LaunchRecord> Machine::take_records() {
  const LaunchLog log = take_log();
  std::vector<LaunchRecord> records;
  for (uint32_t index : log.order) records.push_back(log.records[index]);
  return records;
}

}  // namespace plsim::sim
