#include "sim/memory/payload.h"

#include <cstring>

#include "sim/memory/movement.h"

namespace plsim::sim {

std::byte* Payload::Image::at(int64_t address) {
  const size_t index = std::ranges::upper_bound(ranges, address, {}, &Interval::end) - ranges.begin();
  return bytes.data() + starts[index] + address - ranges[index].begin;
}

Payload::Image Payload::draw() const {
  Footprint from, to;
  from.resolve(source);
  to.resolve(target);
  std::vector<std::byte> value(from.count * from.element_bytes);
  if (std::ranges::any_of(to.stripes, &Stripe::bits) || !read_if_defined(from, value.data()))
    return {};
  Image image{to.intervals()};
  for (const Interval range : image.ranges) {
    image.starts.push_back(std::ssize(image.bytes));
    image.bytes.resize(image.bytes.size() + range.end - range.begin);
  }
  for (const Stripe& s : to.stripes) {
    const bool is_solid = s.is_contiguous() && s.value_stride == s.width;
    for (int64_t i = 0; i < (is_solid ? 1 : s.count); ++i) {
      std::memcpy(image.at(s.memory + i * s.memory_stride), &value[s.value + i * s.value_stride],
                  s.width * (is_solid ? s.count : 1));
    }
  }
  return image;
}

const std::byte* Payload::bytes_for(Interval range) const {
  if (!image_) image_ = draw();
  return image_->bytes.empty() ? nullptr : image_->at(range.begin);
}

bool leave_the_same(const Payload* earlier, const Payload& later, Interval range) {
  const Buffer& buffer = *later.target.buffer;
  const std::byte* first = earlier ? earlier->bytes_for(range) : buffer.data + range.begin;
  if (!earlier) buffer.undefined.for_each(range, [&](Interval, Origin) { first = nullptr; });
  const std::byte* second = later.bytes_for(range);
  return first && second && std::memcmp(first, second, range.end - range.begin) == 0;
}

}  // namespace plsim::sim
