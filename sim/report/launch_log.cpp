#include "sim/report/launch_log.h"

#include <algorithm>

namespace plsim::sim {
namespace {

uint64_t hash_of(const LaunchRecord& record) {
  const std::hash<std::string> hash_text;
  const Counters& counters = record.counters;
  uint64_t hash = mix(hash_text(record.digest), hash_text(record.printed));
  for (const int64_t count : {int64_t{record.devices[0]}, counters.ops, counters.bytes_copied})
    hash = mix(hash, count);
  for (const auto& [space, traffic] : counters.traffic)
    hash = mix(mix(hash, traffic.read), traffic.written);
  for (const Finding& finding : record.findings) hash = mix(hash, finding.count);
  return hash;
}

bool did_the_same(const LaunchRecord& a, const LaunchRecord& b) {
  const auto fields = [](const LaunchRecord& r) {
    return std::tie(r.name, r.digest, r.devices, r.counters, r.printed, r.schedules, r.exhaustive,
                    r.replayed, r.refusal);
  };
  const auto same_note = [](const FidelityNote& x, const FidelityNote& y) {
    return x.op == y.op && x.lines == y.lines;
  };
  const auto same_finding = [](const Finding& x, const Finding& y) {
    return x.count == y.count && x.identity() == y.identity();
  };
  return fields(a) == fields(b) && std::ranges::equal(a.fidelity, b.fidelity, same_note) &&
         std::ranges::equal(a.findings, b.findings, same_finding);
}

}  // namespace

const LaunchRecord& LaunchLog::add(LaunchRecord record, uint64_t number) {
  const bool may_share = record.findings.empty() || number >= kLaunchesWithOwnFindings;
  const uint64_t hash = hash_of(record);
  const std::lock_guard lock(mutex_);
  const auto [first, end] = shareable_.equal_range(hash);
  const auto twin = std::find_if(first, end, [&](const auto& entry) {
    return may_share && did_the_same(records_[entry.second], record);
  });
  const uint32_t index = twin == end ? records_.size() : twin->second;
  for (const int device : record.devices)
    unsettled_[device].push_back(device == record.devices[0] ? index : kListedElsewhere);
  if (twin != end) return records_[index];
  if (may_share) shareable_.emplace(hash, index);
  return records_.emplace_back(std::move(record));
}

void LaunchLog::settle() {
  const std::lock_guard lock(mutex_);
  while (!unsettled_.empty()) {
    for (auto& [device, queue] : unsettled_) {
      if (queue.front() != kListedElsewhere) order_.push_back(queue.front());
      queue.pop_front();
    }
    std::erase_if(unsettled_, [](const auto& entry) { return entry.second.empty(); });
  }
}

std::vector<const LaunchRecord*> LaunchLog::records(size_t first) const {
  const std::lock_guard lock(mutex_);
  std::vector<const LaunchRecord*> records;
  for (size_t i = first; i < records_.size(); ++i) records.push_back(&records_[i]);
  return records;
}

const LaunchRecord& LaunchLog::record(size_t number) const {
  const std::lock_guard lock(mutex_);
  return records_.at(number);
}

std::vector<uint32_t> LaunchLog::order() const {
  const std::lock_guard lock(mutex_);
  return {order_.begin(), order_.end()};
}

size_t LaunchLog::size() const {
  const std::lock_guard lock(mutex_);
  return order_.size();
}

std::vector<const LaunchRecord*> LaunchLog::launches() const {
  const std::lock_guard lock(mutex_);
  std::vector<const LaunchRecord*> launches;
  launches.reserve(order_.size());
  for (const uint32_t index : order_) launches.push_back(&records_[index]);
  return launches;
}

}  // namespace plsim::sim
