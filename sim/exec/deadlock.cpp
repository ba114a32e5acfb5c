#include "sim/exec/deadlock.h"

#include <algorithm>
#include <tuple>

namespace plsim::sim {
namespace {

constexpr int kMaxShownPerOp = 2;

// The last signal, DMA or arrival that the gate has had; it has no op if there was none.
Site last_sender(const Gate& gate) {
  if (const Semaphore* semaphore = as_semaphore(gate)) return semaphore->last_sender();
  const Barrier* barrier = as_barrier(gate);
  if (!barrier) return {};
  return (barrier->arrivals() > 0 ? barrier->open_phase() : barrier->last_phase()).last_arrival;
}

}  // namespace

Wait wait_of(const Thread& thread) {
  using enum Wait::On;
  const Gate* gate = thread.gate();
  if (!gate) return {kPolling};
  if (!gate->buffer) return thread.wait_without_buffer();
  if (const Barrier* barrier = as_barrier(*gate)) {
    return {.on = kBarrier,
            .gate = cell_of(*gate),
            .wanted = thread.awaited_level(),
            .held = barrier->arrivals(),
            .expected_arrivals = barrier->expected_arrivals(),
            .bytes_due = barrier->bytes_due()};
  }
  return {.on = counts_bytes(*gate) ? kDmaSemaphore : kSemaphore,
          .gate = cell_of(*gate),
          .wanted = thread.awaited_level(),
          .held = gate->level,
          .taken = as_semaphore(*gate)->taken()};
}

void halt_at_deadlock(Run& run, std::vector<Thread*> stuck) {
  std::ranges::sort(stuck, {}, [](const Thread* thread) {
    const Agent& agent = thread->agent;
    const bool waits_for_peers = thread->gate() && !thread->gate()->buffer;
    return std::tuple(waits_for_peers, agent.device, agent.part, agent.unit, agent.warpgroup,
                      agent.warp);
  });
  Deadlock deadlock{stuck.size(), !std::ranges::all_of(stuck, &Thread::gate)};
  std::map<const ir::Operation*, int> shown;
  for (const Thread* thread : stuck) {
    if (++shown[thread->site().op] <= kMaxShownPerOp)
      deadlock.waiters.push_back({run.place(thread->site()), wait_of(*thread)});
  }
  if (const Gate* gate = stuck[0]->gate(); gate && last_sender(*gate).op)
    deadlock.last_sender = run.place(last_sender(*gate));
  if (const Gate* gate = stuck[0]->gate();
      gate && gate->buffer && gate->buffer->allocation.outlives_launch) {
    for (const Device& device : run.devices)
      deadlock.dropped_launch = std::max(deadlock.dropped_launch, device.legacy().dropped_launch);
  }
  for (const auto& engine : run.engines) engine->explain(deadlock);
  run.halt({}, deadlock);
}

}  // namespace plsim::sim
