#pragma once

#include "sim/exec/thread.h"

namespace plsim::sim::gpu {

// A block's calls of plgpu.set_max_registers. An increase orders nothing, so no thread pauses at
// it: whether all could have been granted is worked out from the clocks when the block exits.
class RegisterRequests {
 public:
  void add(const Thread& thread, int64_t count, bool increases);
  // Halts the run if one would wait for ever.
  void check(Run& run, int64_t warpgroups) const;

 private:
  struct Request {
    Site site;
    Timeline timeline;
    int64_t count;
    bool increases;
  };

  std::vector<std::vector<Request>> requests_;  // by warpgroup
};

}  // namespace plsim::sim::gpu
