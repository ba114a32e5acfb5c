#include <algorithm>

#include "sim/schedule/schedule.h"
#include "sim/site.h"

namespace plsim::sim {
namespace {

class Seeded : public Scheduler {
 public:
  explicit Seeded(uint64_t seed) : seed_(seed) {}

  // Hardware starts blocks in order, and kernels that chain through them are common. So only the
  // priority policy, which a run with one schedule never gets by default, tries another order.
  size_t choose(Choice choice, size_t options) override {
    return choice == Choice::kNextBlock || choice == Choice::kEarlySteal ? 0 : below(options);
  }

 protected:
  size_t below(size_t bound) { return mix(seed_, draws_++) % bound; }
  Actor* any_of(const std::vector<Actor*>& actors) { return actors[below(actors.size())]; }
  // Small kernels are mixed well. Later, staying with a thread keeps its data in the host's caches.
  Actor* some_thread(const Ready& ready, Actor* last) {
    const size_t burst = draws_ < kEarlyDraws ? 2 : 8;
    return last && below(burst) != 0 ? last : any_of(ready.threads);
  }

  uint64_t seed_;

 private:
  static constexpr uint64_t kEarlyDraws = 512;

  uint64_t draws_ = 0;
};

class Random : public Seeded {
 public:
  // While threads can move, a copy lands with a chance of eighths / 8.
  Random(uint64_t seed, size_t eighths) : Seeded(seed), eighths_(eighths) {}

  Actor* pick(const Ready& ready, Actor* last) override {
    const bool land = ready.threads.empty() || (!ready.transfers.empty() && below(8) < eighths_);
    return land ? any_of(ready.transfers) : some_thread(ready, last);
  }

 private:
  size_t eighths_;
};

// After PCT (Burckhardt and others, 2010): one actor can get arbitrarily far ahead of another.
class Priority : public Seeded {
 public:
  using Seeded::Seeded;

  Actor* pick(const Ready& ready, Actor* /*last*/) override {
    // A chance of 1/n at turn n spreads a few changes over a run of any length.
    if (below(++turns_) == 0) ++era_;
    Actor* best = ready[0];
    for (size_t i = 1; i < std::min(ready.size(), kMaxCandidates); ++i) {
      if (priority(*ready[i]) > priority(*best)) best = ready[i];
    }
    return best;
  }

  size_t choose(Choice /*choice*/, size_t options) override { return below(options); }

 private:
  static constexpr size_t kMaxCandidates = 256;  // bounds the cost of a turn

  uint64_t priority(const Actor& actor) const { return mix(mix(seed_, era_), actor.id); }

  size_t turns_ = 0;
  uint64_t era_ = 0;
};

class Lockstep : public Scheduler {
 public:
  Actor* pick(const Ready& ready, Actor* /*last*/) override {
    if (!ready.transfers.empty()) return ready.transfers.front();
    return *std::min_element(ready.threads.begin(), ready.threads.end(),
                             [](Actor* a, Actor* b) { return a->last_turn < b->last_turn; });
  }

  size_t choose(Choice /*choice*/, size_t /*options*/) override { return 0; }
};

// Past the path's end, takes option 0.
class Path : public Scheduler {
 public:
  explicit Path(std::vector<size_t> path) : path_(std::move(path)) {}

  Actor* pick(const Ready& ready, Actor* /*last*/) override { return ready[next(ready.size())]; }
  size_t choose(Choice /*choice*/, size_t options) override { return next(options); }

 private:
  size_t next(size_t options) {
    if (options == 1 || position_ == path_.size()) return 0;
    if (path_[position_] >= options) throw PathDoesNotFit();
    return path_[position_++];
  }

  std::vector<size_t> path_;
  size_t position_ = 0;
};

std::unique_ptr<Scheduler> scheduler_of(Policy policy, uint64_t seed,
                                        const std::vector<size_t>& path) {
  switch (policy) {
    case Policy::kRandom:
      return std::make_unique<Random>(seed, 1);
    case Policy::kEarliest:
      return std::make_unique<Random>(seed, 8);
    case Policy::kLatest:
      return std::make_unique<Random>(seed, 0);
    case Policy::kPriority:
      return std::make_unique<Priority>(seed);
    case Policy::kLockstep:
      return std::make_unique<Lockstep>();
    case Policy::kPath:
      break;
  }
  return std::make_unique<Path>(path);
}

}  // namespace

std::unique_ptr<Scheduler> Schedule::make_scheduler() const {
  std::unique_ptr<Scheduler> scheduler = scheduler_of(policy, seed, path);
  scheduler->is_lazy = is_lazy;
  return scheduler;
}

}  // namespace plsim::sim
