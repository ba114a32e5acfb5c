#include "sim/memory/view.h"

#include <algorithm>

namespace plsim::sim {
namespace {

// Far outside every buffer, yet safe to add and subtract.
constexpr int64_t kFar = int64_t{1} << 48;

int64_t divide_up(int64_t a, int64_t b) { return a > 0 ? (a + b - 1) / b : a / b; }

// `bound` as an index of the slice.
int64_t rebased(int64_t bound, const Range& range) {
  if (range.step == 1) return bound - range.start;
  if (range.step == 0) return bound > range.start ? kFar : -kFar;
  return divide_up(bound - range.start, range.step);
}

}  // namespace

View::View(Buffer& whole) : buffer(&whole), element(whole.allocation.type.element) {
  const ir::Type& type = whole.allocation.type;
  set_dense(type.shape, ir::storage_bytes(element));
  if (!whole.data) return;
  for (size_t d = 0; d < axes.size(); ++d) axes[d].padded_end = whole.allocation.padded_shape[d];
}

void View::set_dense(std::span<const int64_t> shape, int64_t unit) {
  axes.resize(shape.size());
  for (size_t d = shape.size(); d-- > 0; unit *= shape[d])
    axes[d] = {shape[d], unit, 0, shape[d], shape[d]};
}

int64_t View::count() const {
  int64_t count = 1;
  for (const Axis& axis : axes) {
    if (__builtin_mul_overflow(count, axis.size, &count) || count > kFar) count = kFar;
  }
  return count;
}

bool View::in_bounds() const {
  const auto whole = [](const Axis& axis) { return axis.begin <= 0 && axis.end >= axis.size; };
  if (!taken) return !outside && std::all_of(axes.begin(), axes.end(), whole);
  const auto exists = [&](int64_t index) { return index >= axes[0].begin && index < axes[0].end; };
  return !outside && std::all_of(axes.begin() + 1, axes.end(), whole) &&
         std::ranges::all_of(*taken, exists);
}

bool View::is_dense() const {
  int64_t unit = parent ? 1 : ir::storage_bytes(element);
  for (size_t d = axes.size(); d-- > 0; unit *= axes[d].size) {
    if (axes[d].size != 1 && axes[d].stride != unit) return false;
  }
  return true;
}

void View::slice(std::span<const Range> ranges, const ir::Operation* op, bool within_parent) {
  for (size_t d = 0; d < axes.size(); ++d) {
    Axis& axis = axes[d];
    const Range range{std::clamp(ranges[d].start, -kFar, kFar),
                      std::clamp<int64_t>(ranges[d].size, 0, kFar), ranges[d].step};
    if (range.start < 0 || first_reaching(axis.size, range) < range.size) {
      overhang = {op, d, range, axis.size};
    }
    if (within_parent) {
      axis.begin = std::max<int64_t>(axis.begin, 0);
      if (axis.end > axis.size) axis.end = axis.padded_end = axis.size;
    }
    offset = advance(offset, range.start, axis.stride);
    axis = {range.size, advance(0, range.step, axis.stride), rebased(axis.begin, range),
            rebased(axis.end, range), rebased(axis.padded_end, range)};
  }
}

void View::take(std::vector<int64_t> indices, const ir::Operation* op) {
  Axis& axis = axes[0];
  for (int64_t& index : indices) {
    index = std::clamp(index, -kFar, kFar);
    if (index < 0 || index >= axis.size) overhang = {op, 0, {index, 1}, axis.size};
  }
  axis.begin = std::max<int64_t>(axis.begin, 0);
  if (axis.end > axis.size) axis.end = axis.padded_end = axis.size;
  axis.size = std::ssize(indices);
  taken = std::make_shared<const std::vector<int64_t>>(std::move(indices));
}

void View::pad(std::span<const int64_t> shape) {
  is_padded = true;
  for (size_t d = 0; d < axes.size(); ++d) {
    Axis& axis = axes[d];
    axis.end = std::min(axis.end, axis.size);
    axis.size = axis.padded_end = shape[d];
  }
}

void View::expect_multiple(int64_t start, int64_t tile) {
  if (tile < 2 || start % tile == 0) return;
  stray_start = static_cast<int32_t>(start);
  stray_tile = static_cast<int32_t>(tile);
}

void View::drop_axis(size_t axis) {
  outside |= axes[axis].begin > 0 || axes[axis].end < 1;
  beyond_padding |= axes[axis].begin > 0 || axes[axis].padded_end < 1;
  axes.erase(axes.begin() + axis);
}

void View::transpose(std::span<const int64_t> permutation) {
  const PerAxis<Axis> before = axes;
  for (size_t d = 0; d < axes.size(); ++d) axes[d] = before[permutation[d]];
}

void View::wrap(std::span<const int64_t> shape) {
  if (axes.empty()) axes.push_back({1, 0, 0, 1, 1});
  parent = std::make_shared<const View>(*this);
  offset = 0;
  outside = beyond_padding = false;
  set_dense(shape, 1);
}

void View::keep_padding(const PerAxis<Axis>& before) {
  auto was = before.rbegin();
  for (auto is = axes.rbegin(); is != axes.rend() && was != before.rend(); ++is, ++was) {
    if (is->size != was->size) return;
    if (was->end == was->size) is->padded_end = was->padded_end;
  }
}

void View::reshape(std::span<const int64_t> shape) {
  const PerAxis<Axis> before = axes;
  if (in_bounds() && is_dense()) {
    set_dense(shape, parent ? 1 : ir::storage_bytes(element));
  } else {
    wrap(shape);
  }
  keep_padding(before);
}

void View::bitcast(ir::ElementType type) {
  if (ir::bit_width(type) != ir::bit_width(element)) {
    PerAxis<int64_t> shape;
    for (const Axis& axis : axes) shape.push_back(axis.size);
    shape.end()[-2] = shape.end()[-2] * ir::bit_width(element) / ir::bit_width(type);
    wrap({shape.data(), shape.size()});
    keep_padding(parent->axes);
  }
  element = type;
}

void View::reinterpret(const ir::Type& type, int64_t byte_offset) {
  if (parent || swizzle_bytes != 0 || !in_bounds() || !is_dense()) {
    throw Unsupported("a RefUnion that is not a whole buffer");
  }
  element = type.element;
  offset += byte_offset;
  set_dense(type.shape, ir::storage_bytes(element));
}

}  // namespace plsim::sim
