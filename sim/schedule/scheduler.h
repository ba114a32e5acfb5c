#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace plsim::sim {

// Something that moves when the scheduler says so: a thread, or a copy or wgmma in flight.
class Actor {
 public:
  Actor(uint64_t id, bool is_transfer) : id(id), is_transfer(is_transfer) {}
  virtual ~Actor() = default;

  // Performs one op that other actors can observe, and whatever follows up to the next one.
  virtual void advance() = 0;

  const uint64_t id;  // the same in every run of a launch
  const bool is_transfer;
  int64_t ready_index = -1;
  uint64_t last_turn = 0;
};

// The actors that can move. Their order depends only on the choices made so far.
struct Ready {
  std::vector<Actor*> threads, transfers;

  size_t size() const { return threads.size() + transfers.size(); }
  Actor* operator[](size_t i) const {
    return i < threads.size() ? threads[i] : transfers[i - threads.size()];
  }

  void set(Actor& actor, bool is_ready) {
    if (is_ready == (actor.ready_index >= 0)) return;
    std::vector<Actor*>& list = actor.is_transfer ? transfers : threads;
    if (is_ready) {
      actor.ready_index = static_cast<int64_t>(list.size());
      list.push_back(&actor);
      return;
    }
    list.back()->ready_index = actor.ready_index;
    list[actor.ready_index] = list.back();
    list.pop_back();
    actor.ready_index = -1;
  }
};

// Option 0 of each is what hardware usually does.
enum class Choice : uint8_t {
  kStaleness,   // how many changes old the count of a semaphore_read is
  kCoreOrder,   // which core takes the first half of a parallel grid dimension
  kNextBlock,   // whether the first or the last waiting block becomes resident, or is taken over
  kEarlySteal,  // whether a cluster that has room to start is taken over all the same
};

// Every choice that the hardware leaves open goes through here.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // `last` is the thread that moved last, if it can still move.
  virtual Actor* pick(const Ready& ready, Actor* last) = 0;
  virtual size_t choose(Choice choice, size_t options) = 0;
  // The moving actor uses the gate, or starts the actor, that has this id.
  virtual void touch(uint64_t /*id*/) {}

  // Whether a change may wake only a few of a crowd of threads that poll.
  bool is_lazy = false;
};

}  // namespace plsim::sim
