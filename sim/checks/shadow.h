#pragma once

#include <optional>

#include "sim/checks/strided_ranges.h"
#include "sim/site.h"
#include "sim/sync/clock.h"

// What the race checker remembers of each range of bytes. docs/race-checker.md explains it.
namespace plsim::sim {

struct PastAccess : Counted<PastAccess> {
  // Whoever knows one of these epochs comes after the access.
  std::span<const Epoch> ends() const {
    if (!completion) return {&epoch, 1};
    return {completion->witnesses.data(), completion->witnesses.size()};
  }
  // Whether two copies write the same bits, so that their order cannot matter.
  bool is_repeated_by(const PastAccess& later, Interval bytes) const;

  Site site;
  AccessKind kind = AccessKind::kWrite;
  Via via = Via::kThread;
  std::optional<Boundary> boundary;  // memory that changes hands conflicts as a write does
  bool is_doubtful = false;          // a race with it is only a warning
  Epoch epoch;
  CompletionPtr completion;
  uint64_t digest = 0;
  std::optional<StridedRanges> ranges;  // of a read that is recorded over its gaps too
};
using PastPtr = boost::intrusive_ptr<const PastAccess>;

struct Sharer;
using Sharers = boost::intrusive_ptr<Sharer>;

// A list of the accesses since the last write that do not conflict with each other, newest first.
// Neighbouring ranges of bytes share one list, or its tail.
struct Sharer : Counted<Sharer> {
  static constexpr uint32_t kLongList = 32;

  Sharer(PastPtr access, Sharers rest);
  ~Sharer();

  PastPtr access;
  Sharers next;
  // Whoever knows these epochs comes after this access and all that follow it in the list.
  std::unique_ptr<Clock> summary;

 private:
  void drop_superseded();

  uint32_t until_tidying_ = kLongList;
};

struct Shadow {
  PastPtr write;
  Sharers reads, atomics;
  // The newest access before `write` that a repeat of its bits would still race with.
  PastPtr overwritten;

  bool operator==(const Shadow&) const = default;
};

}  // namespace plsim::sim
