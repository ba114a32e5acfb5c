#pragma once

#include <deque>
#include <vector>

#include "sim/site.h"
#include "sim/sync/clock.h"

namespace plsim::sim {

// The remote DMAs from one core to one destination.
struct Channel {
  uint64_t id = 0;
  uint64_t sent = 0;  // how many have had their sends awaited
  // The last of those, in that order: the arrivals that no receiver has learnt of through a later
  // one.
  std::deque<CompletionPtr> unconfirmed;

  void add_sent(const CompletionPtr& arrival) {
    unconfirmed.push_back(arrival);
    arrival->sent_rank = ++sent;
  }
};

// One end of a DMA, which will add `amount` to a semaphore.
struct DmaEnd {
  int64_t amount = 0;
  Site site;
  Knowledge issuer;
  CompletionPtr source, target;  // those that a wait on this semaphore proves complete
  CompletionPtr arrival;         // on a send semaphore: the other end
  Channel* channel = nullptr;
  bool is_in_order = false;  // with the semaphore's other DMAs that are
};

// The DMAs on one semaphore that no wait has proved complete yet.
class PendingDmas {
 public:
  void add(DmaEnd dma);
  // Completes the DMAs that the amounts taken so far force to be complete.
  void take(int64_t amount, Timeline& waiter);
  // A DMA that `issuer` starts without knowing of a wait could have started before it, and have
  // supplied its amount. Takes back what such waits proved, and returns the arrivals concerned.
  std::vector<CompletionPtr> withdraw_proofs(const Timeline& issuer, const Completion& arrival);
  // Null if there is none.
  const DmaEnd* any() const;
  std::vector<const DmaEnd*> all() const;

 private:
  struct Entry {
    DmaEnd dma;
    int64_t offset;            // the amount that its lane had been given before it
    bool passed_over = false;  // by a wait
  };

  // The arrivals of one channel, the ends that are in order, or all others, as they were started.
  struct Lane {
    const Channel* channel;
    bool is_in_order;
    std::deque<Entry> entries;
    int64_t total = 0;
    uint64_t settled_rank = 0;
  };

  struct Proof {
    Entry entry;
    Epoch wait;
  };

  Lane& lane_of(const DmaEnd& dma);
  void complete_first(Lane& lane, Timeline& waiter);
  void complete_overtaken(Lane& lane, Timeline& waiter);
  void note_near_misses(Lane& lane) const;

  std::vector<Lane> lanes_;
  std::vector<CompletionPtr> inferred_;  // proved only by their order
  std::vector<Proof> proofs_;            // the last few, oldest first
  int64_t missing_ = 0;                  // started, and not taken
  size_t count_ = 0;
};

}  // namespace plsim::sim
