#include "sim/memory/footprint.h"

#include <algorithm>

namespace plsim::sim {

// Equally spaced elements of a view, of which `bits` bits from `bit` on are wanted.
struct Footprint::Line {
  int64_t offset, stride, count;
  int64_t value, value_stride;
  int bit, bits, value_bit;
};

namespace {

// The axis along which memory is closest together, so that stripes are as solid as they can be.
size_t innermost(const View& view) {
  size_t inner = view.axes.size() - 1;
  for (size_t d = inner; d-- > (view.taken ? 1 : 0);) {
    const Axis& axis = view.axes[d];
    if (axis.size > 1 && axis.stride > 0 &&
        (view.axes[inner].size == 1 || axis.stride < view.axes[inner].stride)) {
      inner = d;
    }
  }
  return inner;
}

}  // namespace

Interval Footprint::clip(const Axis& axis, const Range& range) {
  const Interval valid{first_reaching(axis.begin, range), first_reaching(axis.end, range)};
  if (valid.begin > 0 || valid.end < range.size) {
    clipped = true;
    beyond_padding |= valid.begin > 0 || first_reaching(axis.padded_end, range) < range.size;
  }
  return valid;
}

void Footprint::resolve(const View& view) {
  buffer = view.buffer;
  element = view.element;
  element_bytes = ir::storage_bytes(element);
  count = view.count();
  stripes.clear();
  intervals_.clear();
  clipped = count > 0 && view.outside;
  beyond_padding = count > 0 && view.beyond_padding;
  if (count == 0 || view.outside) return;

  Line line{view.offset, 0, 1, 0, element_bytes, 0, ir::bit_width(element), 0};
  int64_t value_strides[ir::kMaxRank];
  int64_t dense_stride = element_bytes;
  bool dense = !view.parent;
  for (size_t d = view.axes.size(); d-- > 0;) {
    const Axis& axis = view.axes[d];
    value_strides[d] = dense_stride;
    dense &=
        (axis.size == 1 || axis.stride == dense_stride) && axis.begin <= 0 && axis.end >= axis.size;
    dense_stride = advance(0, dense_stride, axis.size);
  }
  if (view.taken) {
    walk_list(view, value_strides, line);
  } else if (dense || view.axes.empty()) {
    line.stride = element_bytes;
    line.count = count;
    add_line(view, line);
  } else {
    walk(view, 0, innermost(view), value_strides, line);
  }
}

void Footprint::walk_list(const View& view, const int64_t* value_strides, Line line) {
  const size_t inner = innermost(view);
  for (const int64_t index : *view.taken) {
    if (const Interval valid = clip(view.axes[0], {index, 1}); valid.begin < valid.end) {
      line.offset = advance(view.offset, index, view.axes[0].stride);
      walk(view, 1, inner, value_strides, line);
    }
    line.value += value_strides[0];
  }
}

void Footprint::walk(const View& view, size_t axis, size_t inner, const int64_t* value_strides,
                     Line line) {
  if (axis == view.axes.size()) return add_line(view, line);
  const Axis& along = view.axes[axis];
  const Interval valid = clip(along, {0, along.size});
  if (valid.begin >= valid.end) return;
  line.offset = advance(line.offset, valid.begin, along.stride);
  line.value = advance(line.value, valid.begin, value_strides[axis]);
  if (axis == inner) {
    line.stride = along.stride;
    line.value_stride = value_strides[axis];
    line.count = valid.end - valid.begin;
    return walk(view, axis + 1, inner, value_strides, line);
  }
  if (!view.parent && view.swizzle_bytes == 0) {
    // Every index along this axis has the stripes of the first, further on.
    const size_t first = stripes.size();
    walk(view, axis + 1, inner, value_strides, line);
    const size_t period = stripes.size() - first;
    stripes.resize(first + period * (valid.end - valid.begin));
    Stripe* next = stripes.data() + first + period;
    for (int64_t index = 1; index < valid.end - valid.begin; ++index) {
      for (const Stripe& model : std::span(stripes).subspan(first, period)) {
        *next = model;
        next->memory = model.memory + index * along.stride;
        next++->value = model.value + index * value_strides[axis];
      }
    }
    return;
  }
  for (int64_t i = valid.begin; i < valid.end; ++i) {
    walk(view, axis + 1, inner, value_strides, line);
    line.offset = advance(line.offset, 1, along.stride);
    line.value = advance(line.value, 1, value_strides[axis]);
  }
}

void Footprint::add_line(const View& view, Line line) {
  if (!view.parent) return add_stripe(view, line);
  const View& parent = *view.parent;
  const int own_bits = ir::bit_width(view.element);
  const int parent_bits = ir::bit_width(parent.element);
  const int64_t width = parent.axes.back().size;
  while (line.count > 0) {
    const int64_t row = line.offset / width;
    Range columns{line.offset % width, line.count, line.stride};
    columns.size = first_reaching(width, columns);
    // Bits are counted down the column, so that both directions of a bitcast are one rule.
    const int64_t first_bit = row * own_bits + line.bit;
    for (int done = 0; done < line.bits;) {
      Line piece = line;
      piece.bit = static_cast<int>((first_bit + done) % parent_bits);
      piece.bits = std::min(line.bits - done, parent_bits - piece.bit);
      piece.value_bit += done;
      add_row(parent, (first_bit + done) / parent_bits, columns, piece);
      done += piece.bits;
    }
    line.offset += columns.size * line.stride;
    line.value += columns.size * line.value_stride;
    line.count -= columns.size;
  }
}

void Footprint::add_row(const View& view, int64_t row, Range columns, Line line) {
  clipped |= view.outside;
  beyond_padding |= view.beyond_padding;
  bool exists = !view.outside;
  line.offset = view.offset;
  for (size_t d = view.axes.size() - 1; d-- > 0; row /= view.axes[d].size) {
    const int64_t index = row % view.axes[d].size;
    const Interval valid = clip(view.axes[d], {index, 1});
    exists &= valid.begin < valid.end;
    line.offset = advance(line.offset, index, view.axes[d].stride);
  }
  const Axis& last = view.axes.back();
  const Interval valid = clip(last, columns);
  if (!exists || valid.begin >= valid.end) return;
  line.offset = advance(line.offset, columns.start + valid.begin * columns.step, last.stride);
  line.stride = advance(0, columns.step, last.stride);
  line.value += valid.begin * line.value_stride;
  line.count = valid.end - valid.begin;
  add_line(view, line);
}

void Footprint::add_stripe(const View& view, const Line& line) {
  const bool shares_byte = line.bits < 8 && (line.bits != ir::bit_width(element) ||
                                             line.bits != ir::bit_width(view.element));
  // Made in place: reading back what was written in narrower pieces stalls a processor.
  stripes.emplace_back() = {line.offset + line.bit / 8,
                            line.stride,
                            line.value + line.value_bit / 8,
                            line.value_stride,
                            line.count,
                            static_cast<uint8_t>((line.bits + 7) / 8),
                            static_cast<uint8_t>(shares_byte ? line.bits : 0),
                            static_cast<uint8_t>(line.bit % 8),
                            static_cast<uint8_t>(line.value_bit % 8)};
  if (view.swizzle_bytes == 0) return;
  Stripe stripe = stripes.back();
  stripes.pop_back();
  while (stripe.count > 0) {
    Stripe atom = stripe;
    atom.count =
        first_reaching(kSwizzleAtom, {stripe.memory % kSwizzleAtom, stripe.count, line.stride});
    atom.memory = swizzled(stripe.memory, view.swizzle_bytes);
    if (atom.memory + (atom.count - 1) * line.stride + atom.width > buffer->size) {
      throw Unsupported("a swizzled buffer that is not made of whole swizzle rows");
    }
    stripes.push_back(atom);
    stripe.memory += atom.count * line.stride;
    stripe.value += atom.count * line.value_stride;
    stripe.count -= atom.count;
  }
}

void Footprint::restrict_to(const uint8_t* mask) {
  spare_.clear();
  int64_t kept_bits = 0;
  for (const Stripe& stripe : stripes) {
    const uint8_t* flags = mask + stripe.value / element_bytes;
    const int64_t step = stripe.value_stride / element_bytes;
    for (int64_t end = 0; end < stripe.count;) {
      int64_t begin = end;
      while (begin < stripe.count && flags[begin * step] == 0) ++begin;
      for (end = begin; end < stripe.count && flags[end * step] != 0;) ++end;
      if (begin == end) break;
      Stripe& part = spare_.emplace_back(stripe);
      part.memory += begin * stripe.memory_stride;
      part.value += begin * stripe.value_stride;
      part.count = end - begin;
      kept_bits += part.count *
                   (part.bits != 0 ? part.bits : std::min(8 * part.width, ir::bit_width(element)));
    }
  }
  stripes.swap(spare_);
  clipped =
      clipped && kept_bits < (count - std::count(mask, mask + count, 0)) * ir::bit_width(element);
}

const std::vector<Interval>& Footprint::intervals() {
  if (!intervals_.empty()) return intervals_;
  bool sorted = true;
  const auto add = [&](int64_t begin, int64_t end) {
    if (!intervals_.empty() && intervals_.back().end == begin) {
      intervals_.back().end = end;
      return;
    }
    sorted &= intervals_.empty() || intervals_.back().end < begin;
    intervals_.push_back({begin, end});
  };
  for (const Stripe& stripe : stripes) {
    if (stripe.is_contiguous()) {
      add(stripe.memory, stripe.memory + stripe.count * stripe.width);
      continue;
    }
    for (int64_t i = 0, at = stripe.memory; i < stripe.count; ++i, at += stripe.memory_stride) {
      add(at, at + stripe.width);
    }
  }
  if (sorted) return intervals_;
  std::sort(intervals_.begin(), intervals_.end(),
            [](Interval a, Interval b) { return a.begin < b.begin; });
  size_t last = 0;
  for (const Interval next : intervals_) {
    if (next.begin > intervals_[last].end) intervals_[++last] = next;
    intervals_[last].end = std::max(intervals_[last].end, next.end);
  }
  intervals_.resize(last + 1);
  return intervals_;
}

bool Footprint::is_one_block() const {
  if (stripes.size() != 1) return false;
  const Stripe& only = stripes[0];
  return only.count == count && only.is_contiguous() && only.width == element_bytes &&
         only.bits == 0 && (only.value_stride == element_bytes || count == 1);
}

}  // namespace plsim::sim
