#pragma once

#include <vector>

#include "sim/memory/view.h"

namespace plsim::sim {

inline constexpr int64_t kSwizzleAtom = 16;

// The GPU flips the index of each 16-byte atom with the index of its 128-byte row.
inline int64_t swizzled(int64_t address, int swizzle_bytes) {
  return address ^ ((address >> 7) % (swizzle_bytes / kSwizzleAtom) * kSwizzleAtom);
}

// Equally spaced pieces of a buffer, and where they go in a dense value. A piece is an element,
// or a part of one under a bitcast. Offsets and strides count bytes.
struct Stripe {
  int64_t memory, memory_stride;
  int64_t value, value_stride;
  int64_t count;
  uint8_t width;  // bytes of a piece
  // For a piece of less than a byte that shares its byte with others; else 0.
  uint8_t bits, memory_shift, value_shift;

  bool is_contiguous() const { return memory_stride == width || count == 1; }
};

// The memory that one access touches. Data, definedness and races all work from this.
class Footprint {
 public:
  // Leaves out what is out of bounds.
  void resolve(const View& view);
  // Leaves out the elements whose byte in `mask` is zero.
  void restrict_to(const uint8_t* mask);

  // Sorted and disjoint.
  const std::vector<Interval>& intervals();
  // Whether the value's bytes are the buffer's, from stripes[0].memory on.
  bool is_one_block() const;

  Buffer* buffer = nullptr;
  ir::ElementType element{};
  int element_bytes = 0;
  int64_t count = 0;  // of the view's elements
  std::vector<Stripe> stripes;
  bool clipped = false;
  bool beyond_padding = false;

 private:
  struct Line;

  void walk_list(const View& view, const int64_t* value_strides, Line line);
  void walk(const View& view, size_t axis, size_t inner, const int64_t* value_strides, Line line);
  void add_line(const View& view, Line line);
  void add_row(const View& view, int64_t row, Range columns, Line line);
  void add_stripe(const View& view, const Line& line);
  Interval clip(const Axis& axis, const Range& range);

  std::vector<Stripe> spare_;
  std::vector<Interval> intervals_;
};

}  // namespace plsim::sim
