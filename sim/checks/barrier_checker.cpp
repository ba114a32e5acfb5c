#include "sim/checks/checkers.h"

namespace plsim::sim {
namespace {

class BarrierChecker final : public Observer {
 public:
  explicit BarrierChecker(Run& run) : run_(run) {}

  void on_acquire(const Synchronisation& wait) override {
    const Barrier* barrier = as_barrier(wait.gate);
    if (!barrier) return;
    const int64_t wanted = barrier->phases_taken(wait.site.agent) + 1;
    if (barrier->level > wanted) report_overtaken(*barrier, wait.site, wanted, true);
  }

  // The same mistake, where this schedule happened to let the waiter go first.
  void on_release(const Synchronisation& arrival) override {
    if (!arrival.completes_phase) return;
    const Barrier& barrier = *as_barrier(arrival.gate);
    if (barrier.last_phase().surplus.op) report_surplus(barrier);
    for (const Barrier::Waiter& waiter : barrier.waiters_by_warp()) {
      if (waiter.phases_taken != barrier.level - 1 ||
          barrier.last_phase().released.has_happened(waiter.last_wait))
        continue;
      report_overtaken(barrier, waiter.site, waiter.phases_taken, false);
    }
  }

  void on_scope(const ScopeChange& change) override {
    if (change.boundary != Boundary::kReuse && change.boundary != Boundary::kUnitExit) return;
    for (const Barrier& barrier : change.buffer.barriers) {
      // A thread that has never waited on this barrier has no parity that could go stale.
      int64_t taken = barrier.level;
      bool has_waiter = false;
      for (const Barrier::Waiter& waiter : barrier.waiters_by_warp()) {
        has_waiter |= waiter.phases_taken > 0;
        if (waiter.phases_taken > 0) taken = std::min(taken, waiter.phases_taken);
      }
      const bool completing = barrier.arrivals() >= barrier.expected_arrivals();
      if (!completing && (has_waiter ? taken : 0) == barrier.level) continue;
      report_unawaited(barrier, completing ? barrier.open_phase() : barrier.last_phase(), change);
    }
  }

 private:
  void report_overtaken(const Barrier& barrier, const Site& wait, int64_t phase,
                        bool has_happened) {
    run_.findings.report({wait.op, &barrier.buffer->allocation}, [&] {
      return PhaseOvertaken{.barrier = cell_of(barrier),
                            .completed = barrier.level,
                            .awaited = phase,
                            .has_happened = has_happened,
                            .last_arrival = run_.place(barrier.last_phase().last_arrival),
                            .wait = run_.place(wait)};
    });
  }

  void report_surplus(const Barrier& barrier) {
    const Barrier::Phase& phase = barrier.last_phase();
    run_.findings.report({phase.surplus.op, &barrier.buffer->allocation}, [&] {
      return SurplusArrival{cell_of(barrier), barrier.level, barrier.expected_arrivals(),
                            run_.place(phase.last_arrival), run_.place(phase.surplus)};
    });
  }

  void report_unawaited(const Barrier& barrier, const Barrier::Phase& phase,
                        const ScopeChange& end) {
    run_.findings.report({end.site.op, &barrier.buffer->allocation}, [&] {
      return PhaseNotAwaited{.barrier = cell_of(barrier),
                             .is_reused = end.boundary == Boundary::kReuse,
                             .has_copy = !phase.copies.empty() || barrier.bytes_due() != 0,
                             .last_arrival = run_.place(phase.last_arrival),
                             .scope_end = run_.place(end.site)};
    });
  }

  Run& run_;
};

}  // namespace

std::unique_ptr<Observer> barrier_checker(Run& run) {
  return std::make_unique<BarrierChecker>(run);
}

}  // namespace plsim::sim
