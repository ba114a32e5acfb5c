// Random histories, against happens-before as a plain graph and accesses as plain sets.

#include <bitset>
#include <random>

#include "sim/checks/checkers.h"
#include "sim/launch/compile.h"
#include "sketch.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

constexpr int kRows = 4, kColumns = 6;
constexpr size_t kMaxEvents = 400;

class History {
 public:
  History(int seed, const Run& run, Observer& checker, Buffer& buffer)
      : random_(seed), run_(run), checker_(checker), buffer_(buffer) {
    for (int64_t count = between(2, 6); count > 0; --count) threads_.push_back({Timeline(count)});
  }

  // Adds something that makes no race, unless `may_race`. Returns whether it has made one.
  bool extend(bool may_race) {
    Thread& thread = any_thread();
    const int64_t step = between(0, 99);
    if (step < hand_offs_) {
      pass_on(thread, any_thread());
    } else if (step < hand_offs_ + 10) {
      await_one(thread);
    } else {
      return access(thread, may_race);
    }
    return false;
  }

  // After this, only an access that the checker has forgotten about wrongly goes unnoticed.
  void order_nearly_all() {
    for (size_t i = between(1, 2); i < threads_.size(); ++i) {
      while (!threads_[i].in_flight.empty() && between(0, 50) != 0) await_one(threads_[i]);
      pass_on(threads_[i], threads_[0]);
    }
  }

  bool write_from_the_first() {
    writes_ = 100;
    return access(threads_[0], true);
  }

  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }

 private:
  struct Thread {
    Timeline timeline;
    std::bitset<kMaxEvents> after;  // the accesses that have ended before its present
    std::vector<std::pair<size_t, CompletionPtr>> in_flight;
  };
  struct Event {
    AccessKind kind;
    std::bitset<kRows * kColumns> elements;
  };

  Thread& any_thread() { return threads_[between(0, std::ssize(threads_) - 1)]; }

  static void pass_on(Thread& from, Thread& to) {
    to.timeline.acquire(from.timeline.release());
    to.after |= from.after;
  }

  void await_one(Thread& thread) {
    if (thread.in_flight.empty()) return;
    const auto flight = thread.in_flight.begin() + between(0, std::ssize(thread.in_flight) - 1);
    thread.timeline.witness(*flight->second);
    thread.after.set(flight->first);
    thread.in_flight.erase(flight);
  }

  Range any_range(int64_t size) {
    if (between(0, 99) < wholes_) return {0, size};
    const int64_t start = between(0, size - 1), step = between(1, 2);
    return {start, between(1, (size - 1 - start) / step + 1), step};
  }

  bool access(Thread& thread, bool may_race) {
    const Range ranges[] = {any_range(kRows), any_range(kColumns)};
    Event event{between(0, 99) >= writes_ ? shared_kind_ : static_cast<AccessKind>(between(0, 2))};
    for (int64_t i = 0; i < ranges[0].size; ++i) {
      for (int64_t j = 0; j < ranges[1].size; ++j)
        event.elements.set((ranges[0].start + i * ranges[0].step) * kColumns + ranges[1].start +
                           j * ranges[1].step);
    }
    bool races = false;
    for (size_t i = 0; i < events_.size(); ++i) {
      const bool conflicts = event.kind != events_[i].kind || event.kind == AccessKind::kWrite;
      races |= conflicts && (event.elements & events_[i].elements).any() && !thread.after[i];
    }
    if (races && !may_race) return false;

    const CompletionPtr completion = between(0, 99) < copies_ ? new Completion : nullptr;
    View view(buffer_);
    view.slice(ranges, nullptr);
    Footprint footprint;
    footprint.resolve(view);
    const auto& ops = run_.program.kernel.regions[0].ops;
    const Site site{ops[between(0, std::ssize(ops) - 1)].get()};
    checker_.on_access({site, event.kind, completion ? Via::kDma : Via::kThread, thread.timeline,
                        view, footprint, completion});
    if (completion) {
      thread.timeline.release();
      thread.in_flight.emplace_back(events_.size(), completion);
    }
    thread.after[events_.size()] = !completion;
    events_.push_back(event);
    return races;
  }

  std::mt19937 random_;
  const Run& run_;
  Observer& checker_;
  Buffer& buffer_;
  std::deque<Thread> threads_;
  std::vector<Event> events_;
  // In per cent. They differ between histories, so that some have long lists of readers.
  int64_t hand_offs_ = between(0, 2) * 15;
  int64_t writes_ = between(0, 2) * 10;
  int64_t copies_ = between(0, 2) * 10;
  int64_t wholes_ = between(0, 2) * 50;
  AccessKind shared_kind_ = between(0, 2) == 0 ? AccessKind::kAtomic : AccessKind::kRead;
};

TEST_CASE("the race checker is silent up to the first race, and finds that one") {
  const auto program =
      compile(semantics::chip_named("h100"), ir_of({"h100", "tpu.trace_start\ntpu.trace_stop"}));
  const ir::Shape shape = {kRows, kColumns};
  const Options options;
  int racy = 0;
  constexpr int kHistories = 600;
  for (int seed = 0; seed < kHistories; ++seed) {
    CAPTURE(seed);
    Findings findings("", {});
    DeviceState state;
    const std::unique_ptr<Scheduler> scheduler = Schedule().make_scheduler();
    Run run(*program, options, *scheduler, findings);
    attach_device(run, {}, state, InPlace::kAllOutputs);
    run.execute();
    const Allocation allocation{.type = {ir::Type::Kind::kMemRef, ir::ElementType::kI32, shape},
                                .padded_shape = shape,
                                .is_read_side_by_side = seed % 2 == 0};
    const std::unique_ptr<Buffer> buffer = run.buffers.make(allocation, 0, -1);
    const std::unique_ptr<Observer> checker = race_checker(run);

    History history(seed, run, *checker, *buffer);
    for (int64_t left = history.between(1, kMaxEvents - 2); left > 0; --left) history.extend(false);
    history.order_nearly_all();
    REQUIRE(findings.size() == 0);
    const bool races = seed % 3 == 0 ? history.extend(true) : history.write_from_the_first();
    REQUIRE((findings.size() > 0) == races);
    racy += races ? 1 : 0;
  }
  CHECK(racy > kHistories / 10);
  CHECK(racy < kHistories * 9 / 10);
}

}  // namespace
}  // namespace plsim::sim::testing
