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
                    r.replayed, r.refusal, r.leaves_undefined);
  };
  const auto same_note = [](const FidelityNote& x, const FidelityNote& y) {
    return x.op == y.op && x.lines == y.lines && x.fidelity.label == y.fidelity.label;
  };
  const auto same_finding = [](const Finding& x, const Finding& y) {
    return x.count == y.count && x.identity() == y.identity();
  };
  return fields(a) == fields(b) && std::ranges::equal(a.fidelity, b.fidelity, same_note) &&
         std::ranges::equal(a.findings, b.findings, same_finding);
}

}  // namespace

uint32_t LaunchLog::keep(LaunchRecord record, bool may_share) {
  const uint64_t hash = hash_of(record);
  const auto [first, end] = shareable_.equal_range(hash);
  const auto twin = std::find_if(first, end, [&](const auto& entry) {
    return may_share && did_the_same(records_[entry.second], record);
  });
  if (twin != end) return twin->second;
  if (may_share) shareable_.emplace(hash, records_.size());
  records_.push_back(std::move(record));
  return records_.size() - 1;
}

const LaunchRecord& LaunchLog::add(LaunchRecord record, uint64_t number) {
  const bool may_share = record.findings.empty() || number >= kLaunchesWithOwnFindings;
  const std::lock_guard lock(mutex_);
  const uint32_t index = keep(std::move(record), may_share);
  const LaunchRecord& kept = records_[index];
  for (const int device : kept.devices)
    unsettled_[device].push_back(device == kept.devices[0] ? index : kListedElsewhere);
  return kept;
}

void LaunchLog::amend(const LaunchRecord& record, Finding finding) {
  const std::lock_guard lock(mutex_);
  const auto is_it = [&](uint32_t index) {
    if (index == kListedElsewhere) return false;
    const auto original = amended_from_.find(index);
    return &record == (original == amended_from_.end() ? &records_[index] : original->second);
  };
  for (std::deque<uint32_t>* launches : {&unsettled_[record.devices[0]], &order_}) {
    const auto launch = std::find_if(launches->rbegin(), launches->rend(), is_it);
    if (launch == launches->rend()) continue;
    LaunchRecord amended = records_[*launch];
    if (std::ranges::count(amended.findings, finding.identity(), &Finding::identity) > 0) return;
    amended.findings.push_back(std::move(finding));
    // It shares only with others that were amended, whose findings it could have had itself.
    const auto twin = std::ranges::find_if(amended_from_, [&](const auto& entry) {
      return entry.second == &record && did_the_same(records_[entry.first], amended);
    });
    *launch = twin != amended_from_.end() ? twin->first : keep(std::move(amended), false);
    amended_from_.emplace(*launch, &record);
    return;
  }
}

void LaunchLog::settle() {
  const std::lock_guard lock(mutex_);
  while (!unsettled_.empty()) {
    std::erase_if(unsettled_, [](const auto& entry) { return entry.second.empty(); });
    for (auto& [device, queue] : unsettled_) {
      if (queue.front() != kListedElsewhere) order_.push_back(queue.front());
      queue.pop_front();
    }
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
