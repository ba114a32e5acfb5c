#pragma once

#include "sim/memory/footprint.h"
#include "sim/site.h"
#include "sim/vocabulary.h"

namespace plsim::sim {

class Thread;
class Transfer;
struct Slot;

// An asynchronous access is announced when it starts, and lasts until `completion`.
struct Access {
  Site site;
  AccessKind kind;
  Via via;
  const Timeline& timeline;
  const View& view;
  Footprint& footprint;
  CompletionPtr completion;
  uint64_t digest = 0;  // of the data, for a write-back whose data is all defined

  // A load or store of tensor memory lasts until its wait, but its data moves at once.
  bool has_transfer() const { return completion && via != Via::kTmemAccess; }
};

// With a semaphore or a barrier.
struct Synchronisation {
  Site site;
  const Gate& gate;
  Visibility visibility = Visibility::kSystem;
  bool completes_phase = false;        // of a barrier
  const Timeline* timeline = nullptr;  // of a thread that signals a semaphore
  int64_t amount = 0;                  // of that signal
};

struct ScopeChange {
  Site site;
  Boundary boundary;
  const Buffer& buffer;
  const Timeline* timeline = nullptr;  // of who takes the memory; none for creation and destruction

  // The rest is for kLaunchEntry and kEarlierLaunch, which later accesses must come after.
  AccessKind kind = AccessKind::kWrite;
  bool is_doubtful = false;
  CompletionPtr completion;         // of a DMA that is still in flight
  std::span<const Interval> bytes;  // of that DMA
};

// How checks and tracers watch a run, on any kind of core. Ops never ask who listens.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_access(const Access& /*access*/) {}
  // Its accesses have just been announced.
  virtual void on_start(const Transfer& /*transfer*/) {}
  // Its data has moved. A thread learns of that only by an acquire.
  virtual void on_completion(const Transfer& /*transfer*/) {}
  // The gate has just had the signal or arrival.
  virtual void on_release(const Synchronisation& /*release*/) {}
  // The thread is about to take from the gate, or to read it.
  virtual void on_acquire(const Synchronisation& /*acquire*/) {}
  virtual void on_fence(const Site& /*site*/, Proxy /*proxy*/) {}
  virtual void on_scope(const ScopeChange& /*change*/) {}
};

// The one observer, if there is any, that also follows the scheduler: a tracer or a debugger.
class Follower : public Observer {
 public:
  // The running thread's op will not end before `gate` has reached `level`. It may be told twice.
  virtual void on_await(const Gate& /*gate*/, int64_t /*level*/) {}
  virtual void on_change(const Gate& /*gate*/) {}
  virtual void before_landing(const Transfer& /*transfer*/) {}
  // A slot takes the value of another, as in a loop's carry; or with no `source`, a bare integer.
  virtual void on_assign(const Thread& /*thread*/, const Slot& /*target*/, const Thread& /*from*/,
                         const Slot* /*source*/) {}
};

}  // namespace plsim::sim
