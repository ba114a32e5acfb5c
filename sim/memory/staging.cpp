#include "sim/memory/staging.h"

#include <cstring>

namespace plsim::sim {
namespace {

// Both take a range of elements that begins at a whole byte of `packed`.
template <int kBits>
void unpack(const std::byte* packed, std::byte* elements, Interval range) {
  constexpr int64_t kPerByte = 8 / kBits;
  constexpr std::byte kMask{(1 << kBits) - 1};
  const int64_t whole_bytes = range.end / kPerByte;
  for (int64_t byte = range.begin / kPerByte; byte < whole_bytes; ++byte) {
    for (int64_t i = 0; i < kPerByte; ++i)
      elements[byte * kPerByte + i] = packed[byte] >> (i * kBits) & kMask;
  }
  for (int64_t i = 0; i < range.end % kPerByte; ++i)
    elements[whole_bytes * kPerByte + i] = packed[whole_bytes] >> (i * kBits) & kMask;
}

template <int kBits>
void pack(const std::byte* elements, std::byte* packed, Interval range) {
  constexpr int64_t kPerByte = 8 / kBits;
  constexpr std::byte kMask{(1 << kBits) - 1};
  const auto pack_byte = [&](int64_t byte, int64_t count) {
    std::byte joined{};
    for (int64_t i = 0; i < count; ++i)
      joined |= (elements[byte * kPerByte + i] & kMask) << (i * kBits);
    packed[byte] = joined;
  };
  const int64_t whole_bytes = range.end / kPerByte;
  for (int64_t byte = range.begin / kPerByte; byte < whole_bytes; ++byte) pack_byte(byte, kPerByte);
  if (range.end % kPerByte != 0) pack_byte(whole_bytes, range.end % kPerByte);
}

void copy_as_is(const std::byte* from, std::byte* to, Interval range) {
  std::memcpy(to + range.begin, from + range.begin, range.end - range.begin);
}

}  // namespace

bool is_packable(ir::ElementType element) {
  return ir::bit_width(element) == 2 || ir::bit_width(element) == 4;
}

Staging::Staging(const ir::Type& type, const std::byte* original, bool is_packed)
    : size_(type.bytes()),
      bits_(is_packed ? ir::bit_width(type.element) : 8),
      original_(original),
      data_(std::make_unique_for_overwrite<std::byte[]>(size_)) {
  if (!original) pages_.assign({0, size_}, State::kWritten);
}

void Staging::reach(Interval bytes, bool writes) {
  const Interval pages{bytes.begin / kPageBytes * kPageBytes,
                       std::min(ir::round_up(bytes.end, kPageBytes), size_)};
  const State wanted = writes ? State::kWritten : State::kLoaded;
  int64_t ready = 0;
  pages_.for_each(pages, [&](Interval part, State state) {
    if (state >= wanted) ready += part.end - part.begin;
  });
  if (ready == pages.end - pages.begin) return;
  const auto load = bits_ == 2 ? unpack<2> : bits_ == 4 ? unpack<4> : copy_as_is;
  pages_.update(pages, [&](Interval part, State& state) {
    if (state == State::kAbsent) load(original_, data(), part);
    state = std::max(state, wanted);
  });
}

std::vector<Interval> Staging::written() const {
  std::vector<Interval> ranges;
  pages_.for_each({0, size_}, [&](Interval part, State state) {
    if (state == State::kWritten) ranges.push_back(part);
  });
  return ranges;
}

void Staging::deliver(std::span<std::byte> array) const {
  if (original_ && original_ != array.data()) std::copy_n(original_, array.size(), array.data());
  const auto store = bits_ == 2 ? pack<2> : bits_ == 4 ? pack<4> : copy_as_is;
  for (const Interval range : written()) store(data(), array.data(), range);
}

}  // namespace plsim::sim
