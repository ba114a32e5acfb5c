#pragma once

#include <optional>
#include <vector>

#include "sim/memory/footprint.h"

namespace plsim::sim {

// What a copy in flight will write. It is worked out only if another write meets it.
class Payload {
 public:
  Payload(View source, View target) : source(std::move(source)), target(std::move(target)) {}

  // Null unless all of the source is defined. The range must lie within the target.
  const std::byte* bytes_for(Interval range) const;

  const View source, target;

 private:
  struct Image {
    std::vector<Interval> ranges;
    std::vector<int64_t> starts;  // of each range in `bytes`
    std::vector<std::byte> bytes;

    std::byte* at(int64_t address);
  };
  Image draw() const;

  mutable std::optional<Image> image_;
};

// Whether two copies leave the same defined bits in a range. A null one has landed.
bool leave_the_same(const Payload* earlier, const Payload& later, Interval range);

}  // namespace plsim::sim
