#pragma once

#include <optional>
#include <vector>

#include "sim/memory/footprint.h"

namespace plsim::sim {

// What a copy in flight will write. It is worked out only if another write meets it.
class Payload {
 public:
  Payload(View source, View target) : source(std::move(source)), target(std::move(target)) {}

  // The range must lie within the target. `defined` has a flag for each byte.
  struct Bytes {
    const std::byte* data;
    const uint8_t* defined;
  };
  std::optional<Bytes> bytes_for(Interval range) const;

  const View source, target;

 private:
  struct Image {
    std::vector<Interval> ranges;
    std::vector<int64_t> starts;  // of each range in `bytes`
    std::vector<std::byte> bytes;
    std::vector<uint8_t> defined;

    int64_t offset_of(int64_t address) const;
  };
  Image draw() const;

  mutable std::optional<Image> image_;
};

// Whether two copies leave the same in a range: equal bits, or both undefined ones. A null one has
// landed.
bool leave_the_same(const Payload* earlier, const Payload& later, Interval range);

}  // namespace plsim::sim
