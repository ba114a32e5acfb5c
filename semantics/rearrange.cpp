#include "semantics/rearrange.h"

#include <algorithm>
#include <cstring>

#include "semantics/lanes.h"

namespace plsim::semantics {
namespace {

template <class Word>
void copy_words(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count) {
  constexpr int64_t kWidth = sizeof(Word);
  if (from_stride == 0 && to_stride == kWidth) {
    Word word;
    std::memcpy(&word, from, kWidth);
    return map_lanes([word] { return word; }, count, reinterpret_cast<Word*>(to));
  }
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, kWidth);
}

template <class Word>
void select_words(const void* mask, const void* on_true, const void* on_false, void* result,
                  int64_t count) {
  map_lanes([](uint8_t flag, Word a, Word b) { return flag != 0 ? a : b; }, count,
            static_cast<Word*>(result), static_cast<const uint8_t*>(mask),
            static_cast<const Word*>(on_true), static_cast<const Word*>(on_false));
}

}  // namespace

ir::Shape row_major_strides(std::span<const int64_t> shape) {
  ir::Shape strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d];
  return strides;
}

void copy_strided(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count,
                  int width) {
  if (count == 0) return;
  if (to_stride == width && from_stride == width) {
    if (to != from) std::memmove(to, from, count * width);
    return;
  }
  const auto copy = width == 1   ? copy_words<uint8_t>
                    : width == 2 ? copy_words<uint16_t>
                    : width == 4 ? copy_words<uint32_t>
                                 : copy_words<uint64_t>;
  copy(static_cast<char*>(to), to_stride, static_cast<const char*>(from), from_stride, count);
}

void select(const void* mask, const void* on_true, const void* on_false, void* result,
            int64_t count, int width) {
  const auto kernel = width == 1   ? select_words<uint8_t>
                      : width == 2 ? select_words<uint16_t>
                      : width == 4 ? select_words<uint32_t>
                                   : select_words<uint64_t>;
  kernel(mask, on_true, on_false, result, count);
}

Rearrangement::Rearrangement(const ir::Shape& sizes, const ir::Shape& from_strides,
                             const ir::Shape& to_strides) {
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 1) continue;
    Dimension next{sizes[d], from_strides[d], to_strides[d]};
    if (!dimensions_.empty() && dimensions_.back().from_stride == next.size * next.from_stride &&
        dimensions_.back().to_stride == next.size * next.to_stride) {
      next.size *= dimensions_.back().size;
      dimensions_.pop_back();
    }
    dimensions_.push_back(next);
  }
  if (dimensions_.empty()) dimensions_.push_back({1, 1, 1});
}

Rearrangement Rearrangement::broadcast(const ir::Shape& from, const ir::Shape& to) {
  ir::Shape strides = row_major_strides(from);
  for (size_t d = 0; d < from.size(); ++d) strides[d] = from[d] == 1 ? 0 : strides[d];
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return {to, strides, row_major_strides(to)};
}

Rearrangement Rearrangement::transpose(const ir::Shape& from, const ir::Shape& permutation) {
  const ir::Shape source_strides = row_major_strides(from);
  ir::Shape sizes;
  ir::Shape strides;
  for (int64_t d : permutation) {
    sizes.push_back(from[d]);
    strides.push_back(source_strides[d]);
  }
  return {sizes, strides, row_major_strides(sizes)};
}

Rearrangement Rearrangement::slice(const ir::Shape& from, const ir::Shape& offsets,
                                   const ir::Shape& sizes, const ir::Shape& steps) {
  ir::Shape strides = row_major_strides(from);
  ir::Shape box = from;
  int64_t offset = 0;
  for (size_t d = 0; d < offsets.size(); ++d) {
    offset += offsets[d] * strides[d];
    box[d] = sizes[d];
    if (box[d] > 1) strides[d] *= steps[d];
  }
  Rearrangement plan(box, strides, row_major_strides(box));
  plan.from_offset_ = offset;
  return plan;
}

Rearrangement Rearrangement::insert(const ir::Shape& part, const ir::Shape& whole,
                                    int64_t dimension, int64_t offset) {
  const ir::Shape strides = row_major_strides(whole);
  Rearrangement plan(part, row_major_strides(part), strides);
  plan.to_offset_ = offset * strides[dimension];
  return plan;
}

Rearrangement Rearrangement::reversed() const {
  Rearrangement plan = *this;
  std::swap(plan.from_offset_, plan.to_offset_);
  for (Dimension& dimension : plan.dimensions_)
    std::swap(dimension.from_stride, dimension.to_stride);
  return plan;
}

template <class Row>
void Rearrangement::for_each_row(size_t level, int64_t from, int64_t to, const Row& row) const {
  const Dimension& dimension = dimensions_[level];
  if (level + 1 == dimensions_.size()) return row(from, to, dimension);
  for (int64_t i = 0; i < dimension.size; ++i) {
    for_each_row(level + 1, from + i * dimension.from_stride, to + i * dimension.to_stride, row);
  }
}

void Rearrangement::apply(const void* from, void* to, int width) const {
  for_each_row(0, from_offset_, to_offset_,
               [&](int64_t source, int64_t target, const Dimension& row) {
                 copy_strided(static_cast<char*>(to) + target * width, row.to_stride * width,
                              static_cast<const char*>(from) + source * width,
                              row.from_stride * width, row.size, width);
               });
}

void Rearrangement::apply_maximum(const uint8_t* from, uint8_t* to) const {
  for_each_row(0, from_offset_, to_offset_,
               [&](int64_t source, int64_t target, const Dimension& row) {
                 for (int64_t i = 0; i < row.size; ++i) {
                   uint8_t& kept = to[target + i * row.to_stride];
                   kept = std::max(kept, from[source + i * row.from_stride]);
                 }
               });
}

void Roll::apply(int64_t shift, const void* from, void* to, int width) const {
  const auto inner_count = [&](int64_t d) {
    return ir::element_count(std::span(shape).subspan(d + 1));
  };
  const int64_t size = shape[dimension];
  const int64_t step = inner_count(dimension);
  const int64_t stride_step = inner_count(stride_dimension);
  const int64_t count = ir::element_count(shape);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = i / step % size;
    const int64_t amount =
        shift % size + stride % size * (i / stride_step % shape[stride_dimension]);
    const int64_t moved = ((position + amount) % size + size) % size;
    std::memcpy(static_cast<char*>(to) + (i + (moved - position) * step) * width,
                static_cast<const char*>(from) + i * width, width);
  }
}

void repack_rows(const ir::Type& from_type, const void* from, const ir::Type& to_type, void* to) {
  const bool widens = ir::bit_width(to_type.element) > ir::bit_width(from_type.element);
  const ir::Type& narrow = widens ? from_type : to_type;
  const ir::Type& wide = widens ? to_type : from_type;
  const int bits = ir::bit_width(narrow.element);
  const int packing = ir::bit_width(wide.element) / bits;
  const int narrow_bytes = ir::storage_bytes(narrow.element);
  const int wide_bytes = ir::storage_bytes(wide.element);
  const int64_t columns = wide.shape.back();
  const auto* source = static_cast<const uint8_t*>(from);
  auto* target = static_cast<uint8_t*>(to);
  if (bits < 8) std::memset(to, 0, to_type.bytes());
  for (int64_t row = 0; row * columns < narrow.count(); ++row) {
    const int bit = static_cast<int>(row % packing) * bits;
    const int64_t narrow_at = row * columns * narrow_bytes;
    const int64_t wide_at = row / packing * columns * wide_bytes + bit / 8;
    if (bits >= 8 && widens) {
      copy_strided(target + wide_at, wide_bytes, source + narrow_at, narrow_bytes, columns,
                   narrow_bytes);
    } else if (bits >= 8) {
      copy_strided(target + narrow_at, narrow_bytes, source + wide_at, wide_bytes, columns,
                   narrow_bytes);
    }
    for (int64_t c = 0; bits < 8 && c < columns; ++c) {
      if (widens) {
        target[wide_at + c * wide_bytes] |= source[narrow_at + c] << (bit % 8);
      } else {
        target[narrow_at + c] = (source[wide_at + c * wide_bytes] >> (bit % 8)) & ((1 << bits) - 1);
      }
    }
  }
}

ir::Shape padded_to_tiles(const ir::Type& type) {
  constexpr int64_t kLanes = 128;
  constexpr int64_t kSublanes = 8;
  const int64_t packing = std::max(1, 32 / ir::bit_width(type.element));
  ir::Shape shape = type.shape;
  if (shape.size() == 1) shape[0] = ir::round_up(shape[0], kLanes * packing);
  if (shape.size() < 2) return shape;
  int64_t& rows = shape.end()[-2];
  int64_t tile = packing;
  while (tile < std::min(rows, kSublanes)) tile *= 2;
  rows = ir::round_up(rows, tile);
  shape.back() = ir::round_up(shape.back(), kLanes);
  return shape;
}

}  // namespace plsim::semantics
