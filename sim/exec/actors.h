#pragma once

#include <list>
#include <map>
#include <unordered_set>

#include "sim/exec/thread.h"

namespace plsim::sim {

// The work of an asynchronous unit, such as a copy, while it is in flight.
class Transfer final : public Actor {
 public:
  Transfer(uint64_t id, const Site& site, std::function<void()> land)
      : Actor(id, true), site(site), land_(std::move(land)) {}

  void advance() override { land_(); }

  const Site site;
  // Those that an earlier wait seemed to prove, and that this one could have stood in for.
  std::vector<CompletionPtr> withdrawn_proofs;
  std::list<Transfer, Recycling<Transfer>>::iterator position;

 private:
  std::function<void()> land_;
};

// The threads and transfers of a run, and which of them can move.
class Actors {
 public:
  Actors(Run& run, Scheduler& scheduler) : run_(run), scheduler_(scheduler) {}

  // Gives turns until all have ended. Throws Halt at a deadlock.
  void run_to_end();

  Timeline new_timeline() { return Timeline(timelines_++); }
  // It can land at once, unless it is `held` until set_ready.
  Transfer& start_transfer(Thread& issuer, std::function<void()> land, bool held = false,
                           std::vector<CompletionPtr> withdrawn_proofs = {});
  void set_ready(Actor& actor, bool is_ready) { ready_.set(actor, is_ready); }
  // Call after changing a gate's level.
  void changed(Gate& gate);
  size_t choose(Choice choice, size_t options);
  // The moving actor uses what has this id, so its order among the other users matters.
  void touch(uint64_t id) { scheduler_.touch(id); }

  // For Thread.
  std::unique_ptr<Frame> take_frame();
  void enlist(Thread& thread);
  void park(Thread& thread);
  void retire(Thread& thread, std::unique_ptr<Frame> frame);

  // Counts the changes to gates.
  uint64_t version() const { return version_; }
  std::vector<Thread*> live_threads() const { return {live_.begin(), live_.end()}; }
  bool has_been_lazy() const { return has_been_lazy_; }
  // Of all the scheduler's choices so far.
  uint32_t fingerprint() const { return static_cast<uint32_t>(fingerprint_); }

 private:
  // A moment at which only pollers could move.
  struct Stall {
    uint64_t version = 0;
    size_t pollers = 0;

    bool operator==(const Stall&) const = default;
  };

  void take_turn();
  void halt_if_stuck();
  void wake_pollers();
  void wake_some_pollers();

  Run& run_;
  Scheduler& scheduler_;
  Ready ready_;
  std::list<Transfer, Recycling<Transfer>> transfers_;
  std::unordered_set<Thread*> live_;
  std::vector<Thread*> pollers_;
  // Pollers that a change has left asleep, in the order in which they started.
  std::map<uint32_t, Thread*> sleepers_;
  uint32_t last_woken_ = 0;
  bool has_been_lazy_ = false;
  std::vector<std::unique_ptr<Frame>> spare_frames_;
  Actor* last_thread_ = nullptr;
  Stall last_stall_;
  int64_t vain_polls_ = 0;  // since the last stall that was different
  uint32_t timelines_ = 0;
  uint64_t turns_ = 0;
  uint64_t version_ = 1;
  uint64_t fingerprint_ = 0;
};

}  // namespace plsim::sim
