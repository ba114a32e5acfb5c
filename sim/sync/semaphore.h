#pragma once

#include <vector>

#include "sim/site.h"
#include "sim/sync/clock.h"
#include "sim/sync/gate.h"
#include "sim/sync/pending_dmas.h"

namespace plsim::sim {

// A counter whose level is its count, and which remembers what each part of the count proves.
class Semaphore : public Gate {
 public:
  // Sets the count that an earlier launch left.
  void preset(int64_t count);
  void signal(int64_t amount, const Site& site, Epoch epoch, const Knowledge& released,
              bool remote);

  // A DMA announces itself when it starts, and raises the level when it lands.
  void expect(DmaEnd dma);
  std::vector<CompletionPtr> withdraw_proofs(const Timeline& issuer, const Completion& arrival) {
    return dmas_.withdraw_proofs(issuer, arrival);
  }

  // Needs level >= amount. Acquires the shortest prefix of the signals that reaches the amount,
  // and the DMAs that the amounts waited for so far force to be complete.
  void wait(Timeline& waiter, int64_t amount, bool decrement, Visibility visibility);

  // How many counts a read may return: the newest, and older ones that the reader cannot rule out.
  size_t readable_counts(const Timeline& reader) const;
  int64_t read(Timeline& reader, size_t age);

  // A DMA that has not been awaited in full, or null.
  const DmaEnd* unawaited() const { return dmas_.any(); }
  std::vector<const DmaEnd*> all_unawaited() const { return dmas_.all(); }

  // A part of the count, and what a wait that takes it acquires.
  struct Signalled {
    int64_t amount;
    Knowledge knowledge;
  };
  // The signals that no wait has taken, in their order of arrival.
  std::vector<Signalled> untaken() const;
  // Whether a signal that no wait has taken comes before the thread.
  bool holds_signal_known_to(const Timeline& thread) const;

  // Where the newest signal or DMA came from; it has no op if there has been none.
  const Site& last_sender() const { return last_sender_; }
  int64_t taken() const { return taken_; }  // by all waits so far
  size_t changes_kept() const { return history_.size(); }

 private:
  // A signal or a wait. An old one can stand for a series of signals by one thread, between which
  // it learnt nothing: each is like the one before, but for its epoch.
  struct Change {
    int64_t level = 0;
    int64_t signalled = 0;                 // in all, with the whole series
    Knowledge from_anywhere, from_device;  // in all, with the first of the series
    // Who made the change, and who read it.
    boost::container::small_vector<Epoch, 1> observers = {Epoch()};
    int32_t amount = 0;
    bool is_remote = false;
    uint32_t repeats = 0, period = 0;  // how many more there are, and the time between them

    void observe(Epoch epoch);
    bool is_known_to(const Timeline& reader) const;
    Knowledge knowledge(Visibility visibility, uint32_t repeat) const;
    bool absorb(const Change& next);
  };

  Change& append(Epoch epoch);
  void tidy();

  std::vector<Change> history_;
  size_t tidied_ = 0;  // the history's length after that was last done
  int64_t signals_taken_ = 0;
  int64_t taken_ = 0;
  PendingDmas dmas_;
  Site last_sender_;
};

}  // namespace plsim::sim
