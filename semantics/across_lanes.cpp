#include "semantics/across_lanes.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace plsim::semantics {
namespace {

constexpr uint32_t kFloatSign = 0x80000000, kFloatInfinity = 0x7F800000, kLeastNormal = 0x00800000;

}  // namespace

void scan(const ElementwiseKernel& combine, int width, const std::byte* input,
          std::span<const uint8_t> mask, std::byte* result) {
  bool has_begun = false;
  for (const uint8_t is_active : mask) {
    if (has_begun && is_active != 0) {
      const void* const operands[] = {result - width, input};
      void* const combined = result;
      combine(operands, &combined, 1);
    } else {
      std::memcpy(result, has_begun ? result - width : input, width);
    }
    has_begun |= is_active != 0;
    input += width;
    result += width;
  }
}

std::vector<int> sorted_lanes(const uint32_t* keys, bool are_floats, std::span<const uint8_t> mask,
                              bool descending) {
  std::vector<int> lanes(mask.size());
  std::iota(lanes.begin(), lanes.end(), 0);
  std::ranges::stable_sort(lanes, {}, [&](int lane) -> uint64_t {
    if (mask[lane] == 0) return UINT64_MAX;
    uint32_t rank = keys[lane];
    if (are_floats) rank = (rank & kFloatSign) != 0 ? ~rank : rank | kFloatSign;
    return descending ? ~rank : rank;
  });
  return lanes;
}

bool has_unordered_floats(const uint32_t* keys, std::span<const uint8_t> mask) {
  const uint32_t* tiny = nullptr;
  for (size_t lane = 0; lane < mask.size(); ++lane) {
    if (mask[lane] == 0) continue;
    const uint32_t magnitude = keys[lane] & ~kFloatSign;
    if (magnitude > kFloatInfinity) return true;
    if (magnitude >= kLeastNormal) continue;
    if (tiny && *tiny != keys[lane]) return true;
    tiny = &keys[lane];
  }
  return false;
}

void count_repeats(int width, const std::byte* values, std::span<const uint8_t> mask,
                   int32_t* counts, uint8_t* is_last) {
  for (size_t lane = 0; lane < mask.size(); ++lane) {
    counts[lane] = 1;
    is_last[lane] = mask[lane];
    for (size_t before = lane; mask[lane] != 0 && before-- > 0;) {
      if (mask[before] == 0 ||
          std::memcmp(values + before * width, values + lane * width, width) != 0)
        continue;
      counts[lane] = counts[before] + 1;
      is_last[before] = 0;
      break;
    }
  }
}

}  // namespace plsim::semantics
