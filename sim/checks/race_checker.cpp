#include <algorithm>
#include <map>
#include <unordered_map>

#include "sim/checks/checkers.h"
#include "sim/checks/ordering.h"
#include "sim/memory/element_set.h"

namespace plsim::sim {
namespace {

// An access that races with this many of one list is not compared with the rest.
constexpr size_t kMaxRacesPerList = 32;
constexpr size_t kFewReliances = 256;

class RaceChecker final : public Observer {
 public:
  explicit RaceChecker(Run& run)
      : run_(run), ordering_(run.program.fence_rules, run.options.strict) {}

  void on_access(const Access& access) override {
    const Buffer& buffer = *access.view.buffer;
    // Reads of an array that nothing writes can conflict only with its owner's entry and exit.
    if (!buffer.allocation.is_written && !buffer.has_past &&
        access.site.agent.device == buffer.device)
      return;
    const std::span<const Interval> ranges = access.footprint.intervals();
    auto* now = new PastAccess{.site = access.site,
                               .kind = access.kind,
                               .via = access.via,
                               .epoch = access.timeline.now(),
                               .completion = access.completion,
                               .digest = access.digest};
    // Splitting the shadow of a tile into rows for each reader of some columns, and joining them
    // again at each write of the whole, would cost more than the matmul that they serve.
    if (access.kind == AccessKind::kRead && buffer.allocation.is_read_side_by_side)
      now->ranges = StridedRanges::of(ranges);
    const Interval hull = now->ranges ? Interval{now->ranges->begin, now->ranges->end} : Interval();
    check_and_record(now, access.timeline, buffer, now->ranges ? std::span(&hull, 1) : ranges);
  }

  void on_scope(const ScopeChange& change) override {
    const Buffer& buffer = change.buffer;
    if (change.boundary == Boundary::kDestruction) shadow_of(buffer).clear();
    if (!change.timeline) return;
    const Interval whole{0, buffer.size};
    const PastAccess now{.site = change.site,
                         .kind = change.kind,
                         .via = change.completion ? Via::kDma : Via::kThread,
                         .boundary = change.boundary,
                         .is_doubtful = change.is_doubtful,
                         .epoch = change.timeline->now(),
                         .completion = change.completion};
    if (change.boundary == Boundary::kLaunchEntry || change.boundary == Boundary::kEarlierLaunch)
      return remember(new PastAccess(now), buffer,
                      change.completion ? change.bytes : std::span(&whole, 1));
    // A peer in the cluster may reach the block's memory only later in this schedule.
    if (change.boundary == Boundary::kUnitExit && buffer.data)
      return check_and_record(new PastAccess(now), *change.timeline, buffer, {&whole, 1});
    // A signal that comes too late is a leak, and a device's exit concerns only its peers.
    if (!buffer.data || (change.boundary == Boundary::kLaunchExit && run_.devices.size() == 1))
      return;
    const CurrentAccess current = begin_check(now, *change.timeline, buffer);
    shadow_of(buffer).for_each(
        whole, [&](Interval bytes, const Shadow& past) { check(current, bytes, past); });
    report_conflicts(current);
  }

  void on_acquire(const Synchronisation& acquire) override {
    if (acquire.visibility != Visibility::kSystem)
      narrow_waits_[{acquire.site.agent.device, acquire.site.agent.unit}] = acquire.site;
  }

  void on_start(const Transfer& transfer) override {
    for (const CompletionPtr& arrival : transfer.withdrawn_proofs) {
      const auto reliance = reliances_.extract(arrival.get());
      if (!reliance) continue;
      const auto& [conflict, later, number, buffer] = reliance.mapped();
      report(conflict, later, buffer, {}, transfer.site);
    }
  }

 private:
  struct Conflict {
    PastPtr earlier;
    Gap gap;
    ElementSet elements;
  };

  // The first access that only a revocable proof puts after a write.
  struct Reliance {
    Conflict conflict;
    PastAccess later;
    uint64_t access_number;
    const Buffer& buffer;
  };

  IntervalMap<Shadow>& shadow_of(const Buffer& buffer) {
    if (shadows_.size() <= buffer.serial) shadows_.resize(buffer.serial + 1);
    return shadows_[buffer.serial];
  }

  CurrentAccess begin_check(const PastAccess& now, const Timeline& timeline, const Buffer& buffer) {
    checked_ = {};
    extended_ = {};
    ++accesses_;
    return {now, timeline, buffer};
  }

  void check_and_record(const PastPtr& now, const Timeline& timeline, const Buffer& buffer,
                        std::span<const Interval> ranges) {
    const CurrentAccess current = begin_check(*now, timeline, buffer);
    IntervalMap<Shadow>& shadow = shadow_of(buffer);
    for (const Interval range : ranges) {
      shadow.update(range, [&](Interval bytes, Shadow& past) {
        check(current, bytes, past);
        record(now, current, bytes, past);
      });
    }
    report_conflicts(current);
  }

  // What came before the launch has been checked by the launches before it.
  void remember(const PastPtr& earlier, const Buffer& buffer, std::span<const Interval> ranges) {
    for (const Interval range : ranges) {
      shadow_of(buffer).update(range, [&](Interval, Shadow& past) {
        past = earlier->kind == AccessKind::kWrite
                   ? Shadow{earlier}
                   : Shadow{past.write, new Sharer(earlier, past.reads)};
      });
    }
  }

  void check(const CurrentAccess& current, Interval bytes, const Shadow& past) {
    const Completion* proof = past.write ? past.write->completion.get() : nullptr;
    if (proof && proof->is_revocable && current.timeline.knows(*proof) &&
        Ordering::can_conflict(*past.write, current))
      note_reliance(past.write, current, bytes);
    if (proof && proof->is_inferred) run_.tally.unspecified.insert(past.write->site.op);
    if (past == checked_) return;
    all_ordered_ = true;
    if (past.write) compare(past.write, current, bytes, true);
    if (past.overwritten && !all_ordered_ && past.write->is_repeated_by(current.access, bytes))
      compare(past.overwritten, current, bytes);
    for (const auto& [list, kind] : {std::pair(past.reads.get(), AccessKind::kRead),
                                     std::pair(past.atomics.get(), AccessKind::kAtomic)}) {
      if (list && kind != current.access.kind) compare_all(*list, current, bytes);
    }
    if (past.atomics && run_.devices.size() > 1 && is_narrow_atomic(current.access))
      compare_atomics(*past.atomics, current, bytes);
    if (all_ordered_) checked_ = past;
  }

  // One whose scope is its own device.
  static bool is_narrow_atomic(const PastAccess& access) {
    return access.kind == AccessKind::kAtomic &&
           (access.via == Via::kThread || access.via == Via::kTma);
  }

  // JAX's own tests rely on such updates, which the hardware may well perform at their target.
  void compare_atomics(const Sharer& list, const CurrentAccess& current, Interval bytes) {
    const Sharer* rest = &list;
    for (size_t walked = 0; rest && walked < kMaxRacesPerList; rest = rest->next.get(), ++walked) {
      const PastAccess& earlier = *rest->access;
      if (earlier.site.agent.device == current.access.site.agent.device ||
          !is_narrow_atomic(earlier) || !ordering_.gap_between(earlier, current))
        continue;
      all_ordered_ = false;
      add_conflict(rest->access, current.buffer, {.is_doubtful = !run_.options.strict}, bytes);
    }
  }

  // Returns whether the two are certain to race.
  bool compare(const PastPtr& earlier, const CurrentAccess& later, Interval bytes,
               bool is_last_write = false) {
    std::optional<Gap> gap = ordering_.gap_between(*earlier, later);
    if (!gap) return false;
    gap->has_same_bits = is_last_write && earlier->is_repeated_by(later.access, bytes);
    all_ordered_ = false;
    bool races = false;
    const auto add = [&](Interval part) {
      add_conflict(earlier, later.buffer, *gap, part);
      races = !gap->is_doubtful;
    };
    // Only one of the two is a read.
    const auto& ranges = later.access.ranges ? later.access.ranges : earlier->ranges;
    ranges ? ranges->for_each(bytes, add) : add(bytes);
    return races;
  }

  void compare_all(Sharer& list, const CurrentAccess& current, Interval bytes) {
    const bool order_suffices = !ordering_.may_need_fence(current.access.via, current.buffer);
    size_t walked = 0;
    size_t races = 0;
    const Sharer* rest = &list;
    for (; rest && races < kMaxRacesPerList; rest = rest->next.get(), ++walked) {
      if (order_suffices && rest->summary && current.timeline.knows(*rest->summary)) break;
      races += compare(rest->access, current, bytes) ? 1 : 0;
    }
    if (races == 0 && walked >= Sharer::kLongList && !list.summary)
      list.summary = summarise(list, rest, current);
  }

  // `rest` is null, or has a summary. Gives null if order alone does not settle some access.
  std::unique_ptr<Clock> summarise(const Sharer& list, const Sharer* rest,
                                   const CurrentAccess& later) const {
    auto summary = std::make_unique<Clock>(rest ? *rest->summary : Clock());
    for (const Sharer* sharer = &list; sharer != rest; sharer = sharer->next.get()) {
      const std::span<const Epoch> ends = sharer->access->ends();
      const auto known =
          std::ranges::find_if(ends, [&](Epoch e) { return later.timeline.knows(e); });
      if (known == ends.end() || sharer->access->boundary ||
          ordering_.may_need_fence(sharer->access->via, later.buffer))
        return nullptr;
      summary->raise(*known);
    }
    return summary;
  }

  static PastPtr overwritten_by(const CurrentAccess& write, Interval bytes, const Shadow& past) {
    const Completion* completion = write.access.completion.get();
    if (!completion || !completion->may_be_repeated ||
        write.buffer.allocation.space == ir::MemorySpace::kVmem)
      return nullptr;
    if (past.reads || past.atomics) return (past.reads ? past.reads : past.atomics)->access;
    if (!past.write || past.write->boundary) return nullptr;
    return past.write->is_repeated_by(write.access, bytes) ? past.overwritten : past.write;
  }

  void record(const PastPtr& now, const CurrentAccess& current, Interval bytes, Shadow& past) {
    if (now->kind == AccessKind::kWrite) {
      past = {.write = now, .overwritten = overwritten_by(current, bytes, past)};
      return;
    }
    const Timeline& timeline = current.timeline;
    // Whatever comes after this access also comes after those of its kind that came before it.
    const auto is_superseded = [&](const PastAccess& old) {
      return !old.boundary && old.via == now->via &&
             old.site.agent.device == now->site.agent.device &&
             (!now->ranges || old.ranges == now->ranges) &&
             (old.completion ? timeline.knows(*old.completion) : timeline.knows(old.epoch));
    };
    Sharers& list = now->kind == AccessKind::kRead ? past.reads : past.atomics;
    if (!extended_.second || extended_.first != list) {
      Sharers rest = list;
      while (rest && is_superseded(*rest->access)) rest = Sharers(rest->next);
      extended_ = {list, new Sharer(now, rest)};
    }
    list = extended_.second;
  }

  void note_reliance(const PastPtr& write, const CurrentAccess& later, Interval bytes) {
    auto found = reliances_.find(write->completion.get());
    if (found == reliances_.end()) {
      if (reliances_.size() > std::max(2 * reliances_kept_, kFewReliances)) {
        // A proof that no semaphore holds any more cannot be withdrawn.
        std::erase_if(reliances_, [](const auto& entry) { return entry.first->use_count() == 1; });
        reliances_kept_ = reliances_.size();
      }
      Reliance reliance{
          {write, {}, ElementSet(later.buffer)}, later.access, accesses_, later.buffer};
      reliance.later.completion.reset();
      found = reliances_.emplace(write->completion.get(), std::move(reliance)).first;
    }
    if (found->second.access_number == accesses_) found->second.conflict.elements.add(bytes);
  }

  void add_conflict(const PastPtr& earlier, const Buffer& buffer, Gap gap, Interval bytes) {
    auto conflict = std::ranges::find_if(conflicts_, [&](const Conflict& c) {
      return c.earlier->site.op == earlier->site.op && c.earlier->via == earlier->via &&
             c.gap.is_doubtful == gap.is_doubtful && c.gap.has_same_bits == gap.has_same_bits;
    });
    if (conflict == conflicts_.end())
      conflict = conflicts_.insert(conflict, {earlier, gap, ElementSet(buffer)});
    if (conflict->earlier == earlier) conflict->elements.add(bytes);
  }

  void report_conflicts(const CurrentAccess& current) {
    const Agent& agent = current.access.site.agent;
    for (const Conflict& conflict : conflicts_) {
      const auto wait = narrow_waits_.find({agent.device, agent.unit});
      const bool is_remote = conflict.earlier->site.agent.device != agent.device;
      report(conflict, current.access, current.buffer,
             is_remote && wait != narrow_waits_.end() ? wait->second : Site(), {});
    }
    conflicts_.clear();
  }

  // The last two have no op if there is none.
  void report(const Conflict& conflict, const PastAccess& later, const Buffer& buffer,
              const Site& narrow_wait, const Site& rival) {
    const PastAccess& earlier = *conflict.earlier;
    const bool has_same_bits = conflict.gap.has_same_bits;
    const auto [first, second] = std::minmax(earlier.site.op, later.site.op, std::less<>());
    // A warning must not be taken for a repeat of an error between the same ops, or the reverse.
    const void* memory = &buffer.allocation;
    if (conflict.gap.is_doubtful) memory = &buffer.allocation.name;
    run_.findings.report({first, has_same_bits ? nullptr : second, memory}, [&] {
      const auto party = [&](const PastAccess& access) {
        return Race::Party{run_.place(access.site), access.kind, access.via,
                           access.completion ? std::nullopt : access.boundary};
      };
      Race race{.earlier = party(earlier),
                .later = party(later),
                .elements = conflict.elements.summary(run_.device_of(buffer)),
                .is_in_smem = buffer.allocation.space == ir::MemorySpace::kSmem,
                .has_same_bits = has_same_bits,
                .is_doubtful = conflict.gap.is_doubtful,
                .missing_fence = conflict.gap.fence,
                .earlier_is_asynchronous = earlier.completion != nullptr};
      if (earlier.ends().empty()) race.unawaited = earlier.completion->near_miss;
      if (narrow_wait.op) race.narrow_wait = run_.place(narrow_wait);
      if (rival.op) race.rival = run_.place(rival);
      run_.engines[later.site.agent.part]->explain(race);
      return race;
    });
  }

  Run& run_;
  const Ordering ordering_;
  std::vector<IntervalMap<Shadow>> shadows_;  // by the buffer's serial number
  std::unordered_map<const Completion*, Reliance> reliances_;
  size_t reliances_kept_ = 0;
  std::map<std::pair<int, int>, Site> narrow_waits_;  // the last of each unit
  // Of the access that is being checked. Its rows mostly have one past, so the last answers are
  // kept.
  uint64_t accesses_ = 0;
  std::vector<Conflict> conflicts_;
  Shadow checked_;
  bool all_ordered_ = true;
  std::pair<Sharers, Sharers> extended_;
};

}  // namespace

std::unique_ptr<Observer> race_checker(Run& run) { return std::make_unique<RaceChecker>(run); }

}  // namespace plsim::sim
