#pragma once

#include <array>
#include <vector>

#include "sim/site.h"
#include "sim/sync/clock.h"
#include "sim/sync/gate.h"

namespace plsim::sim {

// A GPU mbarrier. Its level is the number of phases that have completed.
class Barrier : public Gate {
 public:
  struct Phase {
    Knowledge released;
    std::vector<CompletionPtr> copies;
    Site last_arrival;
    Site surplus;  // an arrival that came when only bytes were still due
  };

  // Hardware keeps one parity bit for each waiter; this is the count behind it.
  struct Waiter {
    int64_t phases_taken = 0;
    Epoch last_wait;
    Site site;
  };

  explicit Barrier(int64_t arrivals = 1) : expected_(arrivals), pending_(arrivals) {}

  // These two return whether the phase completed. A copy announces its bytes when it arrives, and
  // the phase stays open until they have been delivered.
  bool arrive(const Site& site, const Knowledge& released, int64_t announced_bytes = 0);
  // `issuer` is what the thread that started the copy knew.
  bool deliver(int64_t bytes, const CompletionPtr& copy, const Knowledge& issuer = {});

  int64_t phases_taken(const Agent& agent) const;
  // Needs level > phases_taken(site.agent).
  void take_phase(const Site& site, Timeline& timeline);

  int64_t expected_arrivals() const { return expected_; }
  int64_t arrivals() const { return expected_ - pending_; }
  int64_t bytes_due() const { return bytes_due_; }
  const Phase& open_phase() const { return open_; }
  const Phase& last_phase() const { return last_; }
  // Indexed by warp within the block; a warpgroup's wait counts for its four warps.
  const std::vector<Waiter>& waiters_by_warp() const { return warps_; }

 private:
  bool complete_if_due();

  int64_t expected_;
  int64_t pending_;
  int64_t bytes_due_ = 0;
  Phase open_, last_;
  std::vector<Waiter> warps_;
};

}  // namespace plsim::sim
