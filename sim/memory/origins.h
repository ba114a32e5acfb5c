#pragma once

#include <vector>

#include "sim/memory/buffer.h"
#include "sim/site.h"

namespace plsim::sim {

// Where the undefined values of a run came from: the reads that first saw them.
class Origins {
 public:
  struct Source {
    Origin cause;
    const Allocation* allocation;  // null if the values were computed, and not read
    Site read;
    int64_t cell;  // the first undefined element that was read, or -1 if it is outside the buffer
  };

  // A read that has no op, such as the block pipeline's, leaves the cause for the next one.
  Origin trace(const Source& source);
  // Null for an origin that has not been read yet, or one of too many to tell apart.
  const Source* find(Origin origin) const;

 private:
  std::vector<Source> sources_;
};

}  // namespace plsim::sim
