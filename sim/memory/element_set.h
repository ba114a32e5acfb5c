#pragma once

#include "sim/memory/buffer.h"

namespace plsim::sim {

// Sums up ranges of a buffer's bytes as the elements that a message names.
class ElementSet {
 public:
  explicit ElementSet(const Buffer& buffer) : buffer_(&buffer) {}

  void add(Interval bytes);
  Elements summary(std::optional<int> device) const;

 private:
  const Buffer* buffer_;
  ir::Shape low_, high_;
  int64_t bytes_ = 0;
};

}  // namespace plsim::sim
