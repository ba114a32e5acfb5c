#include "sim/checks/shadow.h"

#include <algorithm>
#include <unordered_map>

#include "sim/memory/payload.h"

namespace plsim::sim {

bool PastAccess::is_repeated_by(const PastAccess& later, Interval bytes) const {
  if (completion && completion->may_be_repeated && later.completion && later.completion->payload)
    return leave_the_same(completion->payload, *later.completion->payload, bytes);
  return digest != 0 && digest == later.digest && site.agent.unit != later.site.agent.unit;
}

Sharer::Sharer(PastPtr access, Sharers rest) : access(std::move(access)), next(std::move(rest)) {
  if (!next) return;
  if (next->until_tidying_ <= 1) next->drop_superseded();
  until_tidying_ = next->until_tidying_ - 1;
}

// Unlinks in a loop, since a list can be longer than the stack is deep.
Sharer::~Sharer() {
  while (next && next->use_count() == 1) next = Sharers(std::move(next->next));
}

// Threads that take turns would make the list as long as the run. Once a thread has made an access
// again, after the end of the earlier one, whatever races with the earlier races with the newer
// too.
void Sharer::drop_superseded() {
  const auto key = [](uint32_t thread, const PastAccess& of) {
    return mix(mix(thread, reinterpret_cast<uintptr_t>(of.site.op)),
               of.ranges ? of.ranges->begin : 0);
  };
  std::unordered_map<uint64_t, const PastAccess*> newest;
  const auto is_superseded = [&](const PastAccess& old) {
    return std::ranges::any_of(old.ends(), [&](Epoch end) {
      const auto found = newest.find(key(end.thread, old));
      if (found == newest.end()) return false;
      const PastAccess& newer = *found->second;
      return newer.epoch.thread == end.thread && newer.via == old.via &&
             newer.ranges == old.ranges && (!old.completion || end.time < newer.epoch.time);
    });
  };
  uint32_t kept = 0;
  // Another list may hold a shared node, and not the newer access.
  for (Sharer* last = this;; last = last->next.get(), ++kept) {
    newest.try_emplace(key(last->access->epoch.thread, *last->access), last->access.get());
    while (last->next && last->next->use_count() == 1 && is_superseded(*last->next->access))
      last->next = Sharers(std::move(last->next->next));
    if (!last->next || last->next->use_count() > 1) break;
  }
  until_tidying_ = std::max(kept, kLongList);
}

}  // namespace plsim::sim
