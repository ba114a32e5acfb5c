#include "sim/memory/payload.h"

#include <cstring>

#include "sim/memory/movement.h"

namespace plsim::sim {

int64_t Payload::Image::offset_of(int64_t address) const {
  const size_t index =
      std::ranges::upper_bound(ranges, address, {}, &Interval::end) - ranges.begin();
  return starts[index] + address - ranges[index].begin;
}

Payload::Image Payload::draw() const {
  Footprint from, to;
  from.resolve(source);
  to.resolve(target);
  if (std::ranges::any_of(to.stripes, &Stripe::bits)) return {};
  Scratch scratch;
  Origins unused;
  const Vector value = scratch.reserve(from.count, from.element);
  read(from, value, Fill::kUndefined, unused, {});

  Image image{to.intervals()};
  for (const Interval range : image.ranges) {
    image.starts.push_back(std::ssize(image.bytes));
    image.bytes.resize(image.bytes.size() + range.end - range.begin);
  }
  image.defined.assign(image.bytes.size(), 1);
  for (const Stripe& s : to.stripes) {
    const bool is_solid = s.is_contiguous() && s.value_stride == s.width && !*value.tainted;
    for (int64_t i = 0; i < (is_solid ? 1 : s.count); ++i) {
      const int64_t at = image.offset_of(s.memory + i * s.memory_stride);
      const int64_t piece = s.value + i * s.value_stride;
      std::memcpy(&image.bytes[at], value.data + piece, s.width * (is_solid ? s.count : 1));
      if (*value.tainted && value.origins[piece / to.element_bytes] != kDefined)
        std::fill_n(&image.defined[at], s.width, 0);
    }
  }
  return image;
}

std::optional<Payload::Bytes> Payload::bytes_for(Interval range) const {
  if (!image_) image_ = draw();
  if (image_->bytes.empty()) return std::nullopt;
  const int64_t at = image_->offset_of(range.begin);
  return Bytes{&image_->bytes[at], &image_->defined[at]};
}

bool leave_the_same(const Payload* earlier, const Payload& later, Interval range) {
  const Buffer& buffer = *later.target.buffer;
  const int64_t size = range.end - range.begin;
  std::vector<uint8_t> defined(size, 1);
  buffer.undefined.for_each(range, [&](Interval part, Origin) {
    std::fill_n(&defined[part.begin - range.begin], part.end - part.begin, 0);
  });
  const auto first = earlier ? earlier->bytes_for(range)
                             : Payload::Bytes{buffer.data + range.begin, defined.data()};
  const auto second = later.bytes_for(range);
  if (!first || !second || std::memcmp(first->defined, second->defined, size) != 0) return false;
  for (int64_t i = 0; i < size; ++i) {
    if (first->defined[i] != 0 && first->data[i] != second->data[i]) return false;
  }
  return true;
}

}  // namespace plsim::sim
