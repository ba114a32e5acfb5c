#pragma once

#include <optional>
#include <span>

#include "sim/memory/interval_map.h"

namespace plsim::sim {

// Equally spaced ranges of one length, such as some columns of a matrix.
struct StridedRanges {
  static std::optional<StridedRanges> of(std::span<const Interval> ranges) {
    if (ranges.size() < 2) return std::nullopt;
    const StridedRanges all{ranges.front().begin, ranges.back().end,
                            ranges[0].end - ranges[0].begin, ranges[1].begin - ranges[0].begin};
    int64_t at = all.begin;
    for (const Interval range : ranges) {
      if (range.begin != at || range.end != at + all.length) return std::nullopt;
      at += all.stride;
    }
    return all;
  }

  // Calls visit(overlap) for each range that meets `range`.
  template <class Visit>
  void for_each(Interval range, Visit visit) const {
    const int64_t skipped = std::max<int64_t>(range.begin - begin, 0) / stride;
    for (int64_t at = begin + skipped * stride; at < std::min(range.end, end); at += stride) {
      const Interval overlap{std::max(at, range.begin), std::min(at + length, range.end)};
      if (overlap.begin < overlap.end) visit(overlap);
    }
  }

  bool operator==(const StridedRanges&) const = default;

  int64_t begin, end, length, stride;
};

}  // namespace plsim::sim
