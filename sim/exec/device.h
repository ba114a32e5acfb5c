#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sim/exec/legacy.h"
#include "sim/memory/buffer.h"

namespace plsim::sim {

// The counts of semaphores that outlive a launch. One that is not listed is zero.
template <class Key>
class Counts {
 public:
  int64_t of(const Key& key) const {
    const auto found = counts_.find(key);
    return found == counts_.end() ? 0 : found->second;
  }
  void set(const Key& key, int64_t count) {
    counts_.erase(key);
    if (count != 0) counts_.emplace(key, count);
  }

  void move_to(Counts& other, const Key& key) { other.counts_.insert(counts_.extract(key)); }
  void move_all_to(Counts& other) { other.counts_.merge(counts_); }
  size_t size() const { return counts_.size(); }

 private:
  std::map<Key, int64_t> counts_;
};

// What a device keeps from one launch to the next.
struct DeviceState {
  Counts<std::pair<int64_t, int>> barriers;  // by LastingKey, unless it is in `handles`
  Counts<int32_t> handles;                   // semaphores that were outputs
  int32_t last_handle = 0;
  Legacy legacy;  // only while it is lent to a launch
};

// One device's part in a run.
struct Device {
  Legacy& legacy() const { return state.legacy; }

  int id;  // in the mesh
  DeviceState& state;
  Timeline host;    // stands for what XLA does before and after the kernel
  Knowledge entry;  // what its threads know when they start
  std::vector<std::unique_ptr<Buffer>> buffers;  // by allocation, where the device is the owner
};

}  // namespace plsim::sim
