#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "sim/recycling.h"

namespace plsim::sim {

// The half-open range [begin, end).
struct Interval {
  int64_t begin, end;
};

// Values on disjoint ranges of bytes. Its size follows the pattern of accesses, not the buffer.
template <class T>
class IntervalMap {
 public:
  bool empty() const { return segments_.empty(); }
  void clear() { segments_.clear(); }

  // Calls visit(overlap, value) for each segment that meets `range`.
  template <class Visit>
  void for_each(Interval range, Visit visit) const {
    for (auto it = segments_.upper_bound(range.begin);
         it != segments_.end() && it->second.begin < range.end; ++it) {
      visit(Interval{std::max(it->second.begin, range.begin), std::min(it->first, range.end)},
            it->second.value);
    }
  }

  // Calls change(part, value) for each part of `range`, with T() where nothing was stored, and
  // then joins the neighbours that have become equal.
  template <class Change>
  void update(Interval range, Change change) {
    if (range.begin >= range.end) return;
    auto it = split(range.begin);
    auto previous = it == segments_.begin() ? segments_.end() : std::prev(it);
    for (int64_t at = range.begin; at < range.end; previous = it++) {
      if (it == segments_.end() || it->second.begin > at) {
        const int64_t end =
            it == segments_.end() ? range.end : std::min(it->second.begin, range.end);
        it = segments_.emplace_hint(it, end, Segment{at, T()});
      } else if (it->first > range.end) {
        it = cut(it, range.end);
      }
      change(Interval{at, it->first}, it->second.value);
      at = it->first;
      join(previous, it);
    }
    if (it != segments_.end()) join(previous, it);
  }

  void assign(Interval range, const T& value) {
    update(range, [&](Interval, T& stored) { stored = value; });
  }

  void erase(Interval range) {
    auto it = split(range.begin);
    while (it != segments_.end() && it->first <= range.end) it = segments_.erase(it);
    if (it != segments_.end()) it->second.begin = std::max(it->second.begin, range.end);
  }

 private:
  struct Segment {
    int64_t begin;
    T value;
  };
  using Segments =
      std::map<int64_t, Segment, std::less<>, Recycling<std::pair<const int64_t, Segment>>>;
  using Iterator = typename Segments::iterator;

  // Returns the part before `at`.
  Iterator cut(Iterator it, int64_t at) {
    const auto front = segments_.emplace_hint(it, at, it->second);
    it->second.begin = at;
    return front;
  }

  // Returns the first segment from `at` on.
  Iterator split(int64_t at) {
    const auto it = segments_.upper_bound(at);
    if (it != segments_.end() && it->second.begin < at) cut(it, at);
    return it;
  }

  void join(Iterator front, Iterator back) {
    if (front == segments_.end() || front->first != back->second.begin) return;
    if (!(front->second.value == back->second.value)) return;
    back->second.begin = front->second.begin;
    segments_.erase(front);
  }

  Segments segments_;  // by their ends
};

}  // namespace plsim::sim
