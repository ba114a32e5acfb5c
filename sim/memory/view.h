#pragma once

#include <boost/container/small_vector.hpp>
#include <memory>
#include <optional>
#include <span>

#include "sim/memory/buffer.h"

namespace plsim::sim {

template <class T>
using PerAxis = boost::container::small_vector<T, 5>;

struct Axis {
  int64_t size;
  int64_t stride;
  int64_t begin, end;  // the indices that exist; a view may reach beyond them, an access may not
  int64_t padded_end;  // how far a TPU DMA, or a read of a padded view, may reach
};

// One dimension of a slice.
struct Range {
  int64_t start, size, step = 1;
};

// A ref at run time. Making one is never an error.
struct View {
  // The last slice that left its parent, for messages.
  struct Overhang {
    const ir::Operation* op = nullptr;
    size_t axis = 0;
    Range range{};
    int64_t limit = 0;
  };

  View() = default;
  explicit View(Buffer& whole);

  int64_t count() const;
  // As a DMA or TMA copy counts them: sub-byte elements are packed.
  int64_t packed_bytes() const { return count() * ir::bit_width(element) / 8; }
  bool in_bounds() const;
  bool is_dense() const;

  // With `within_parent` false, only the buffer's own edges count, as for a TMA descriptor.
  void slice(std::span<const Range> ranges, const ir::Operation* op, bool within_parent = true);
  // Reads may then reach up to `shape`, and get undefined values beyond the present end.
  void pad(std::span<const int64_t> shape);
  // Along the first axis, as a gather or scatter does. They may repeat, and be out of bounds. The
  // view can then only be accessed.
  void take(std::vector<int64_t> indices, const ir::Operation* op);
  // Notes a start that is no multiple of `tile`.
  void expect_multiple(int64_t start, int64_t tile);
  void drop_axis(size_t axis);
  void transpose(std::span<const int64_t> permutation);
  void reshape(std::span<const int64_t> shape);
  // A change of width joins or splits neighbouring rows, as on a TPU.
  void bitcast(ir::ElementType type);
  // Reads the bytes from `byte_offset` on as a row-major array.
  void reinterpret(const ir::Type& type, int64_t byte_offset);

  Buffer* buffer = nullptr;
  ir::ElementType element{};
  // Offset and strides count bytes of the buffer; or, where strides cannot express a reshape or a
  // bitcast, this view's elements in the row-major order of `parent`.
  int64_t offset = 0;
  PerAxis<Axis> axes;
  std::shared_ptr<const View> parent;
  std::shared_ptr<const std::vector<int64_t>> taken;  // the indices along the first axis, if listed
  bool outside = false;                               // a dropped axis was out of bounds
  bool beyond_padding = false;                        // and not only in padding
  bool is_padded = false;                             // by pad, and not to whole tiles
  // On a GPU: whose copy of the buffer is meant, if not the one above.
  std::optional<int64_t> peer;
  bool multicast = false;
  int swizzle_bytes = 0;
  int layout = 0;  // of a RefUnion member: members with equal layouts agree on where bytes are
  Overhang overhang;
  const ir::Operation* annotation = nullptr;  // the pltpu.annotate that it has come through
  // Of tiled SMEM: a start of a window that is no multiple of its tile. Zero if there is none.
  int32_t stray_start = 0, stray_tile = 0;

 private:
  void set_dense(std::span<const int64_t> shape, int64_t unit);
  void wrap(std::span<const int64_t> shape);
  // Of the last axes, as far as they have the sizes that they had.
  void keep_padding(const PerAxis<Axis>& before);
};

// base + index * stride. It may wrap for an index that is out of bounds, and is then never used.
inline int64_t advance(int64_t base, int64_t index, int64_t stride) {
  return static_cast<int64_t>(static_cast<uint64_t>(base) +
                              static_cast<uint64_t>(index) * static_cast<uint64_t>(stride));
}

// The first i >= 0 with start + i * step >= bound, or `size` if there is none below it.
inline int64_t first_reaching(int64_t bound, const Range& range) {
  if (bound <= range.start) return 0;
  if (range.step == 1) return std::min(range.size, bound - range.start);
  if (range.step == 0) return range.size;
  return std::min(range.size, (bound - range.start + range.step - 1) / range.step);
}

}  // namespace plsim::sim
