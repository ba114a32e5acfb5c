#include <map>
#include <optional>
#include <utility>

#include "sim/checks/checkers.h"

namespace plsim::sim {
namespace {

class SemaphoreChecker final : public Observer {
 public:
  explicit SemaphoreChecker(Run& run)
      : run_(run), checks_counts_(run.program.kernel.int_or("plsim.check_semaphores", 1) != 0) {}

  void on_scope(const ScopeChange& change) override {
    if (change.boundary != Boundary::kReuse && change.boundary != Boundary::kLaunchExit) return;
    // Nothing checks those in GMEM, which just keep their counts.
    if (change.buffer.allocation.space == ir::MemorySpace::kMain) return check_left_over(change);
    for (const Semaphore& semaphore : change.buffer.semaphores) {
      const DmaEnd* dma = semaphore.unawaited();
      if (!dma && (semaphore.level == 0 || !checks_counts_)) continue;
      const int64_t amount = dma ? dma->amount : semaphore.level;
      const bool is_known = std::exchange(leaked_[semaphore.id], amount) == amount;
      if (is_known && change.boundary == Boundary::kLaunchExit) continue;
      run_.findings.report({&change.buffer.allocation}, [&] {
        return SemaphoreLeak{.semaphore = cell_of(semaphore),
                             .amount = amount,
                             .counts_bytes = counts_bytes(semaphore),
                             .is_unawaited_dma = dma != nullptr,
                             .sender = run_.place(dma ? dma->site : semaphore.last_sender()),
                             .scope_end = run_.place(change.site)};
      });
    }
  }

  // Two updates are atomic only if each one's scope includes the other's thread.
  void on_release(const Synchronisation& release) override {
    const Semaphore* semaphore = as_semaphore(release.gate);
    if (!semaphore) return;
    const bool is_remote = release.site.agent.device != semaphore->buffer->device;
    if (release.visibility == Visibility::kSystem && !is_remote) return;
    Signallers& signallers = signallers_[semaphore->id];
    (is_remote ? signallers.remote : signallers.narrow) = release.site;
    if (!signallers.remote.op || !signallers.narrow.op) return;
    run_.findings.report({signallers.remote.op, signallers.narrow.op}, [&] {
      return LostUpdate{cell_of(*semaphore), run_.place(signallers.narrow),
                        run_.place(signallers.remote)};
    });
  }

 private:
  // A signal that the thread does not know of may be a fast peer's, for the new scope.
  void check_left_over(const ScopeChange& change) {
    for (const Semaphore& semaphore : change.buffer.semaphores) {
      if (semaphore.level == 0 || !semaphore.holds_signal_known_to(*change.timeline)) continue;
      run_.findings.report({&change.buffer.allocation}, [&] {
        return CountLeftOver{cell_of(semaphore), semaphore.level,
                             run_.place(semaphore.last_sender()), run_.place(change.site)};
      });
    }
  }

  struct Signallers {
    Site narrow, remote;
  };

  Run& run_;
  bool checks_counts_;
  std::map<uint64_t, Signallers> signallers_;
  std::map<uint64_t, std::optional<int64_t>> leaked_;  // by each semaphore, when its scope ended
};

}  // namespace

std::unique_ptr<Observer> semaphore_checker(Run& run) {
  return std::make_unique<SemaphoreChecker>(run);
}

}  // namespace plsim::sim
