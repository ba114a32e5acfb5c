#include "sim/ops/semaphores.h"

#include "sim/exec/run.h"
#include "sim/ops/ops.h"

namespace plsim::sim {

Semaphore& semaphore_at(Thread& t, const View& view) {
  return view.buffer->semaphores[t.run.memory.cell(t, view)];
}

void signal(Thread& t, Semaphore& semaphore, int64_t amount, Epoch epoch, const Knowledge& released,
            Visibility visibility) {
  ++t.run.tally.counters.signals;
  semaphore.signal(static_cast<int32_t>(amount), t.site(), epoch, released,
                   semaphore.buffer->device != t.agent.device);
  t.run.notify(&Observer::on_release,
               Synchronisation{t.site(), semaphore, visibility, false, &t.timeline, amount});
  t.run.actors.changed(semaphore);
}

Flow wait(Thread& t, Semaphore& semaphore, int64_t amount, bool decrement, Visibility visibility) {
  if (amount < 0) throw Unsupported("a wait for a negative amount");
  if (!t.await(semaphore, amount)) return Flow::kPause;
  ++t.run.tally.counters.waits;
  t.run.notify(&Observer::on_acquire, Synchronisation{t.site(), semaphore, visibility});
  semaphore.wait(t.timeline, amount, decrement, visibility);
  if (decrement) t.run.actors.changed(semaphore);
  return Flow::kNext;
}

// pl.semaphore_read: gives a count that the semaphore has had, and acquires the signals in it. The
// scheduler may pick an older one that the thread cannot rule out, unless the thread is spinning.
void tpu_sem_read(Binder& b, const ir::Operation&) {
  // As observed on a TPU v4. Other generations differ, so kernels can rely only on zero or not.
  constexpr int64_t kBytesPerDmaUnit = 512;
  b.emit([ref = b.operand(0), result = b.result()](Thread& t) {
    Semaphore& semaphore = semaphore_at(t, t.ref(ref));
    if (!t.await_turn()) return Flow::kPause;
    t.run.actors.touch(semaphore.id);
    const size_t counts = t.idleness > 0 ? 1 : semaphore.readable_counts(t.timeline);
    const size_t age = t.run.actors.choose(Choice::kStaleness, counts);
    t.run.notify(&Observer::on_acquire, Synchronisation{t.site(), semaphore});
    const int64_t unit = counts_bytes(semaphore) ? kBytesPerDmaUnit : 1;
    t.set_integer(result, (semaphore.read(t.timeline, age) + unit - 1) / unit);
    return Flow::kNext;
  });
}

}  // namespace plsim::sim
