#pragma once

#include <memory>
#include <span>

#include "ir/type.h"
#include "sim/memory/interval_map.h"

namespace plsim::sim {

// Whether XLA packs several elements of this type into a byte, the first in the low bits.
bool is_packable(ir::ElementType element);

// A working copy of an array that a run may not use in place, because it is packed or must stay as
// it is. Only the pages that the run reaches are ever copied, so a launch that writes one page of a
// cache costs that page.
class Staging {
 public:
  // `original` must outlive it. Without one, the array starts undefined and all of it is a result.
  Staging(const ir::Type& type, const std::byte* original, bool is_packed);

  std::byte* data() const { return data_.get(); }

  // Call before using these bytes of data().
  void reach(Interval bytes, bool writes);
  // The ranges that may differ from the original.
  std::vector<Interval> written() const;
  // `array` has the form of the original, and may be it.
  void deliver(std::span<std::byte> array) const;

 private:
  static constexpr int64_t kPageBytes = 1024;

  enum class State : uint8_t { kAbsent, kLoaded, kWritten };

  const int64_t size_;
  const int bits_;  // of an element if they are packed, and else 8
  const std::byte* const original_;
  std::unique_ptr<std::byte[]> data_;
  IntervalMap<State> pages_;
};

}  // namespace plsim::sim
