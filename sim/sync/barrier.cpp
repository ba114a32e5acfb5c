#include "sim/sync/barrier.h"

#include <algorithm>
#include <utility>

namespace plsim::sim {
namespace {

constexpr size_t kWarpsPerGroup = 4;

std::pair<size_t, size_t> warps_of(const Agent& agent) {
  const size_t first = agent.warpgroup * kWarpsPerGroup;
  if (agent.warp < 0) return {first, first + kWarpsPerGroup};
  return {first + agent.warp, first + agent.warp + 1};
}

}  // namespace

bool Barrier::arrive(const Site& site, const Knowledge& released, int64_t announced_bytes) {
  (--pending_ < 0 ? open_.surplus : open_.last_arrival) = site;
  bytes_due_ += announced_bytes;
  open_.released.join(released);
  return complete_if_due();
}

bool Barrier::deliver(int64_t bytes, const CompletionPtr& copy, const Knowledge& issuer) {
  bytes_due_ -= bytes;
  open_.released.implied.join(issuer.seen);
  open_.released.implied.join(issuer.implied);
  open_.copies.push_back(copy);
  return complete_if_due();
}

bool Barrier::complete_if_due() {
  if (pending_ > 0 || bytes_due_ != 0) return false;
  pending_ = expected_;
  ++level;
  std::swap(last_, open_);
  open_.released = {};
  open_.surplus = {};
  open_.copies.clear();
  return true;
}

int64_t Barrier::phases_taken(const Agent& agent) const {
  const auto [first, end] = warps_of(agent);
  int64_t taken = 0;
  for (size_t warp = first; warp < std::min(end, warps_.size()); ++warp) {
    taken = std::max(taken, warps_[warp].phases_taken);
  }
  return taken;
}

void Barrier::take_phase(const Site& site, Timeline& timeline) {
  const Waiter waiter{phases_taken(site.agent) + 1, timeline.now(), site};
  const auto [first, end] = warps_of(site.agent);
  warps_.resize(std::max(warps_.size(), end));
  std::fill(warps_.begin() + first, warps_.begin() + end, waiter);
  timeline.acquire(last_.released);
  for (const CompletionPtr& copy : last_.copies) timeline.witness(*copy);
}

}  // namespace plsim::sim
