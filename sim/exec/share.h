#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "sim/memory/view.h"

// Host threads may each run a stretch of a grid, with all checks, as if it were a launch. A share
// starts with undefined scratch. So if none has a finding, no two write one block, and all outputs
// end up defined, then no share has needed another, and the whole launch would have given the same.
// Whatever looks at a value, for a finding or a label, must halt a share if that is undefined.
namespace plsim::sim {

// What the shares of one launch have in common.
class Sharing {
 public:
  explicit Sharing(int count) : count(count) {}

  // Returns whether no other share has taken this block of an output.
  bool claim(uint64_t block, int share) {
    const std::lock_guard lock(mutex_);
    return owners_.try_emplace(block, share).first->second == share;
  }

  const int count;
  std::atomic<bool> has_failed = false;

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, int> owners_;
};

struct Share {
  // What a core does as its share begins. The whole launch does not if the share before it has
  // ended on the same block.
  struct Seam {
    int core;
    const void* window = nullptr;  // null for the ops that start and end the pipeline
    int64_t ops = 0;
    View source, target;
    ir::Shape first_block, last_block;
  };

  Sharing& all;
  int index;
  std::deque<Seam> seams;
};

}  // namespace plsim::sim
