#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "sim/report/launch_record.h"

namespace plsim::sim {

// The launches of a machine. Those that did the same share a record, so that a long loop takes four
// bytes for each. Any host thread may call it.
class LaunchLog {
 public:
  // From this launch of a kernel on, one whose findings repeat an earlier one's shares its record,
  // and so has that launch's text and schedule.
  static constexpr uint64_t kLaunchesWithOwnFindings = 100;

  // `number` counts the earlier launches of that name on its first device.
  const LaunchRecord& add(LaunchRecord record, uint64_t number);

  // Adds what has been found since to the latest launch that has, or had, this record.
  void amend(const LaunchRecord& record, Finding finding);

  // Devices that do not communicate end their launches in any order. This gives those added so far
  // their places, with the devices taking turns. Call it when a program has ended.
  void settle();

  // The distinct records from number `first` on. They last as long as the log.
  std::vector<const LaunchRecord*> records(size_t first = 0) const;
  const LaunchRecord& record(size_t number) const;
  // For each settled launch, the number of its record.
  std::vector<uint32_t> order() const;
  size_t size() const;
  // The record of each settled launch.
  std::vector<const LaunchRecord*> launches() const;

 private:
  static constexpr uint32_t kListedElsewhere = UINT32_MAX;

  uint32_t keep(LaunchRecord record, bool may_share);

  mutable std::mutex mutex_;
  std::unordered_map<uint32_t, const LaunchRecord*> amended_from_;
  std::deque<LaunchRecord> records_;
  std::unordered_multimap<uint64_t, uint32_t> shareable_;  // by a hash
  std::map<int, std::deque<uint32_t>> unsettled_;          // by device
  std::deque<uint32_t> order_;
};

}  // namespace plsim::sim
