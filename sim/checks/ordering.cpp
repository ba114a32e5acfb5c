#include "sim/checks/ordering.h"

#include <algorithm>

namespace plsim::sim {
namespace {

bool holds_in(const FenceRule& rule, const Buffer& buffer) {
  return !rule.space || rule.space == buffer.allocation.space;
}

}  // namespace

Ordering::Ordering(std::span<const FenceRule> rules, bool is_strict) : is_strict_(is_strict) {
  std::ranges::copy_if(rules, std::back_inserter(rules_),
                       [&](const FenceRule& rule) { return is_strict || !rule.is_strict_only; });
}

bool Ordering::can_conflict(const PastAccess& earlier, const CurrentAccess& later) {
  const PastAccess& now = later.access;
  // An access that the cluster's other blocks make by themselves, and not through a barrier's copy.
  const auto is_of_peer = [&](const PastAccess& access) {
    return access.site.agent.unit != later.buffer.unit &&
           (access.via == Via::kThread || access.via == Via::kAsyncStore);
  };
  if (!now.boundary) {
    if (earlier.boundary == Boundary::kEarlierLaunch) return true;
    if (earlier.boundary == Boundary::kUnitExit) return is_of_peer(now);
    if (earlier.boundary) return now.site.agent.device != later.buffer.device;
    return !(now.via == earlier.via && route_of(now.via).is_in_order &&
             now.epoch.thread == earlier.epoch.thread);
  }
  const Agent& agent = earlier.site.agent;
  const bool is_local = agent.device == later.buffer.device;
  const bool is_own =
      is_local && agent.unit == later.buffer.unit && agent.part == later.buffer.allocation.part;
  if (now.boundary == Boundary::kLaunchExit)
    return !is_local && !(earlier.completion && earlier.completion->outlives_launch);
  if (now.boundary == Boundary::kUnitExit) {
    return is_own ? earlier.kind == AccessKind::kRead && route_of(earlier.via).reads_past_exit
                  : is_of_peer(earlier);
  }
  return is_own;
}

std::optional<Gap> Ordering::gap_between(const PastAccess& earlier,
                                         const CurrentAccess& later) const {
  if (!can_conflict(earlier, later)) return std::nullopt;
  static constexpr Gap kNoOrder;
  const PastAccess& now = later.access;
  if (earlier.completion) {
    const bool is_ordered = later.timeline.knows(*earlier.completion) ||
                            (now.completion && earlier.completion->arrives_before(*now.completion));
    return is_ordered ? std::nullopt : std::optional(kNoOrder);
  }
  if (!later.timeline.knows(earlier.epoch)) return Gap{.is_doubtful = earlier.is_doubtful};
  const Proxy from = route_of(earlier.via).proxy, to = route_of(now.via).proxy;
  if (from == to || earlier.boundary || now.boundary) return std::nullopt;
  for (const FenceRule& rule : rules_) {
    if (rule.earlier == from && rule.later == to && holds_in(rule, later.buffer) &&
        !later.timeline.has_fenced(rule.fence(), earlier.epoch))
      return Gap{rule.fence(),
                 rule.warns_of_reads && earlier.kind == AccessKind::kRead && !is_strict_};
  }
  return std::nullopt;
}

bool Ordering::may_need_fence(Via via, const Buffer& buffer) const {
  return std::ranges::any_of(rules_, [&](const FenceRule& rule) {
    return rule.fence() == route_of(via).proxy && holds_in(rule, buffer);
  });
}

}  // namespace plsim::sim
