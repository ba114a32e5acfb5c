#pragma once

#include "semantics/reduction.h"
#include "sim/exec/observer.h"
#include "sim/memory/movement.h"
#include "sim/report/finding.h"

namespace plsim::sim {

class Run;
class Thread;
struct Slot;

// How far beyond its ref an access may go.
enum class Reach : uint8_t { kInBounds, kTilePadding, kAnywhere };

// Every access goes through here: it is checked against its bounds, shown to the observers, and
// carried out. An asynchronous access does the first two when it starts and the last when it lands.
class MemorySystem {
 public:
  explicit MemorySystem(Run& run) : run_(run) {}

  void load(Thread& thread, const View& from, const Vector& to);
  // An indirect slot is left pointing into the buffer, if that holds the value as one block.
  void load(Thread& thread, const View& from, const Slot& to);
  void store(Thread& thread, const Vector& from, const View& to, Via via = Via::kThread,
             const uint8_t* mask = nullptr);

  void announce(Thread& thread, const View& view, AccessKind kind, Via via, Reach reach,
                const CompletionPtr& completion, uint64_t digest = 0);
  // For `announce`: lets the race checker tell whether two unordered write-backs leave the same.
  uint64_t digest(const View& from, const View& to);
  // The whole of `buffer` changes hands.
  void hand_over(const Site& site, const Timeline& timeline, const Buffer& buffer,
                 Boundary boundary);
  // The same, by its device as a whole.
  void hand_over_at(Boundary boundary, const Buffer& buffer);

  // These move data that has been announced.
  void get(const Site& site, const View& from, const Vector& to);
  // See update_later in movement.h.
  bool update_later(const View& view, Update update);
  // Gets the value into `scratch` only if it cannot be used where it is.
  Vector borrow(const Site& site, const View& from, Scratch& scratch);
  void put(const Vector& from, const View& to);
  void copy(const Site& site, const View& from, const View& to, Fill fill);
  void combine(const Site& site, const Vector& from, const View& to,
               const semantics::AtomicKernel& kernel);

  // The position in its buffer of the one semaphore or barrier that `view` names.
  int64_t cell(Thread& thread, const View& view);

  Origins origins;

 private:
  void observe(const Access& access, Reach reach);
  void evict_overlays(const Access& write);
  void check_layout(const Access& access) const;
  const Finding& report_out_of_bounds(const Site& site, const View& view,
                                      std::optional<AccessKind> kind);

  Run& run_;
  Footprint first_, second_;
  Scratch scratch_;
};

}  // namespace plsim::sim
