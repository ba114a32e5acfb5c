#include "sim/gpu/named_barriers.h"

#include "sim/gpu/block.h"
#include "sim/gpu/ops.h"

namespace plsim::sim::gpu {
namespace {

using Fault = MisusedNamedBarrier::Fault;

constexpr int64_t kNamedBarriers = 16, kMostLanes = 1024;

}  // namespace

void NamedBarrier::report(Thread& t, Fault fault, int64_t count, const Site& earlier) const {
  t.run.findings.report({t.site().op, earlier.op}, [&] {
    return MisusedNamedBarrier{fault, name_, count,
                               earlier.op ? std::optional(t.run.place(earlier)) : std::nullopt,
                               t.run.place(t.site())};
  });
}

NamedBarrier::Round NamedBarrier::arrive(Thread& t, int64_t lanes, int64_t count) {
  const Site previous = open_.empty() ? Site() : open_.back().site;
  if (previous.op && count != count_) report(t, Fault::kOtherCount, count, previous);
  if (count % kLanesPerWarp != 0) report(t, Fault::kPartOfAWarp, count, {});
  if (lanes_ + lanes > count) report(t, Fault::kTooManyLanes, count, previous);
  open_.push_back({t.site(), t.timeline.now()});
  const Knowledge& released = t.timeline.release();
  for (const Arrival& earlier : last_) {
    if (!released.has_happened(earlier.epoch)) report(t, Fault::kUnordered, count, earlier.site);
  }
  brought_->join(released);
  Round round{this, level + 1, brought_};
  count_ = count;
  if ((lanes_ += lanes) >= count) {
    lanes_ = 0;
    last_ = std::exchange(open_, {});
    brought_ = std::make_shared<Knowledge>();
    ++level;
  }
  t.run.actors.changed(*this);
  return round;
}

Wait NamedBarrier::wait() const {
  return {
      .on = Wait::On::kNamedBarrier, .wanted = name_, .held = lanes_, .expected_arrivals = count_};
}

// bar.arrive and bar.sync.
void plsim_named_barrier(WarpgroupBinder& b, const ir::Operation& op) {
  const bool waits = op.at("waits").as_int() != 0;
  b.emit([waits, name_slot = b.operand(0), count_slot = b.operand(1),
          warpgroups = b.kernel->warpgroups](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    ++t.run.tally.counters.signals;
    Block& block = self(t).block;
    const int name =
        t.checked_index(t.integer(name_slot, "which barrier"), kNamedBarriers, "named barrier");
    const int64_t count =
        t.checked_index(t.integer(count_slot, "a count of lanes"), kMostLanes + 1, "lane count");
    NamedBarrier& barrier =
        block.named_barriers.try_emplace(name, name, mix(block.meeting.id, name)).first->second;
    constexpr int64_t kWarpgroup = kWarps * kLanesPerWarp;
    const bool is_as_mosaic_does = name == 0 ? count == warpgroups * kWarpgroup
                                             : name == t.agent.warpgroup + 1 && count == kWarpgroup;
    if (name <= warpgroups && !(is_as_mosaic_does && waits))
      barrier.report(t, Fault::kReserved, count, {});
    const auto round = barrier.arrive(t, self(t).parent ? kLanesPerWarp : kWarpgroup, count);
    if (waits) self(t).awaited_round = round;
    return Flow::kNext;
  });
  if (!waits) return;
  b.emit([](Thread& t) {
    std::optional<NamedBarrier::Round>& round = self(t).awaited_round;
    if (!t.await(*round->barrier, round->number)) return Flow::kPause;
    ++t.run.tally.counters.waits;
    t.timeline.acquire(*round->brought);
    round.reset();
    return Flow::kNext;
  });
}

}  // namespace plsim::sim::gpu
