#pragma once

#include "sim/checks/shadow.h"
#include "sim/exec/program.h"

namespace plsim::sim {

// The access that is being checked.
struct CurrentAccess {
  const PastAccess& access;
  const Timeline& timeline;
  const Buffer& buffer;
};

// What is missing between two accesses: a fence, or else an order.
struct Gap {
  std::optional<Proxy> fence;
  bool is_doubtful = false;
  bool has_same_bits = false;
};

// Decides whether two accesses to the same bytes, of which one writes, race.
class Ordering {
 public:
  Ordering(std::span<const FenceRule> rules, bool is_strict);

  std::optional<Gap> gap_between(const PastAccess& earlier, const CurrentAccess& later) const;

  // False if order alone settles every pair in which the other access is a plain one.
  bool may_need_fence(Via via, const Buffer& buffer) const;

  // Some pairs cannot conflict at all.
  static bool can_conflict(const PastAccess& earlier, const CurrentAccess& later);

 private:
  std::vector<FenceRule> rules_;
  bool is_strict_;
};

}  // namespace plsim::sim
