#include "sim/checks/ordering.h"

#include <algorithm>
#include <tuple>

namespace plsim::sim {
namespace {

bool holds_in(const FenceRule& rule, const Buffer& buffer) {
  return !rule.space || rule.space == buffer.allocation.space;
}

bool are_of_one_warpgroup(const Agent& a, const Agent& b) {
  return std::tie(a.device, a.unit, a.warpgroup) == std::tie(b.device, b.unit, b.warpgroup);
}

// PTX lets an MMA follow copies, and MMAs of its own sort, with no wait: from one lane, or with
// both fences between two.
bool form_a_pipeline(const PastAccess& earlier, const CurrentAccess& later) {
  const PastAccess& now = later.access;
  // One MMA is many instructions, so its result may not overlap its own operand.
  if (now.via != Via::kTcgen05Mma || earlier.completion == now.completion) return false;
  if (earlier.via != Via::kTcgen05Copy &&
      (earlier.via != Via::kTcgen05Mma || earlier.completion->pipeline != now.completion->pipeline))
    return false;
  return earlier.ends()[0].thread == now.ends()[0].thread ||
         later.timeline.tensor_view().fenced.covers(earlier.epoch);
}

// Of two accesses to tensor memory.
std::optional<Gap> tensor_gap(const PastAccess& earlier, const CurrentAccess& later,
                              bool is_strict) {
  if (form_a_pipeline(earlier, later)) return std::nullopt;
  const PastAccess& now = later.access;
  const bool is_own = are_of_one_warpgroup(earlier.site.agent, now.site.agent);
  const bool is_by_hand = earlier.via == Via::kTmemAccess;
  if (!later.timeline.knows(*earlier.completion)) {
    // PTX 9.5 is reported to order a warp's loads and stores, and an MMA's read with a later write.
    const bool may_be_ordered =
        now.via == earlier.via &&
        (is_by_hand ? is_own
                    : now.via == Via::kTcgen05Mma && earlier.kind == AccessKind::kRead &&
                          earlier.completion != now.completion &&
                          earlier.ends()[0].thread == now.ends()[0].thread);
    // A load that ended before its block issued a copy has ended when that copy lands.
    const bool has_ended = is_by_hand && earlier.kind == AccessKind::kRead &&
                           now.via == Via::kTcgen05Mma &&
                           std::ranges::any_of(earlier.completion->witnesses, [&](Epoch wait) {
                             return later.timeline.knowledge().has_happened(wait);
                           });
    return Gap{.is_doubtful = (may_be_ordered || has_ended) && !is_strict};
  }
  // The commit that ends an MMA or a copy stands for the first fence.
  const Timeline::TensorView& view = later.timeline.tensor_view();
  const Clock& visible = is_by_hand ? view.fenced : view.seen;
  const auto any_end = [&](auto holds) { return std::ranges::any_of(earlier.ends(), holds); };
  if (is_own || any_end([&](Epoch end) { return visible.covers(end); })) return std::nullopt;
  const bool has_first = !is_by_hand || any_end([&](Epoch end) {
    return later.timeline.has_fenced(Proxy::kBeforeThreadSync, end);
  });
  // JAX's own tests let a pair's MMA read what the second block has stored and awaited.
  const bool is_as_jax_does = is_by_hand && earlier.kind == AccessKind::kWrite &&
                              now.kind == AccessKind::kRead &&
                              earlier.site.agent.unit != now.site.agent.unit;
  return Gap{has_first ? Proxy::kAfterThreadSync : Proxy::kBeforeThreadSync,
             is_as_jax_does && !is_strict};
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
    if (!is_own) return is_of_peer(earlier);
    return earlier.kind == AccessKind::kRead ? route_of(earlier.via).reads_past_exit
                                             : earlier.via == Via::kTmemAccess;
  }
  return is_own;
}

std::optional<Gap> Ordering::gap_between(const PastAccess& earlier,
                                         const CurrentAccess& later) const {
  if (!can_conflict(earlier, later)) return std::nullopt;
  const PastAccess& now = later.access;
  if (earlier.completion) {
    if (later.buffer.allocation.space == ir::MemorySpace::kTmem && !now.boundary)
      return tensor_gap(earlier, later, is_strict_);
    const bool is_ordered = later.timeline.knows(*earlier.completion) ||
                            (now.completion && earlier.completion->arrives_before(*now.completion));
    if (is_ordered) return std::nullopt;
    // JAX's own Blackwell matmul exits while its last store reads SMEM.
    return Gap{.is_doubtful = !is_strict_ && now.boundary == Boundary::kUnitExit &&
                              (earlier.via == Via::kTma || earlier.via == Via::kTmemAccess)};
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
  if (buffer.allocation.space == ir::MemorySpace::kTmem) return true;
  return std::ranges::any_of(rules_, [&](const FenceRule& rule) {
    return rule.fence() == route_of(via).proxy && holds_in(rule, buffer);
  });
}

}  // namespace plsim::sim
