#pragma once

#include <memory>

#include "sim/memory/view.h"
#include "sim/site.h"

namespace plsim::sim {

class Run;

// Makes and finds the buffers of a run, within its limit on the host's memory.
class Buffers {
 public:
  explicit Buffers(Run& run) : run_(run) {}

  // Takes `storage` if it is given, and then counts for nothing.
  std::unique_ptr<Buffer> make(const Allocation& allocation, int device, int unit,
                               std::byte* storage = nullptr);
  // Call before freeing a buffer while the run goes on.
  void retire(const Buffer& buffer);

  Buffer& at(const Allocation& allocation, int device, int unit);
  Buffer& at(const Allocation& allocation, const Agent& owner) {
    return at(allocation, owner.device, owner.unit);
  }
  // The same view of the buffer that another device, or another core or block, has.
  View moved(View view, int device, int unit);

  // Throws Unsupported past the limit.
  void count_bytes(int64_t bytes);

 private:
  Run& run_;
  size_t made_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace plsim::sim
