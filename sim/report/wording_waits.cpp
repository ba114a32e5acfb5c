#include <fmt/format.h>

#include "sim/report/facts.h"

namespace plsim::sim {
namespace {

constexpr const char* kParity =
    "a waiter keeps only the parity of the phase, so one that is two behind blocks for ever, "
    "and one that skips a phase passes too early";

}  // namespace

std::string amount_text(int64_t amount, bool counts_bytes) {
  return fmt::format("{}{}", amount, counts_bytes ? " bytes" : "");
}

std::string text_of(const Wait& wait) {
  if (wait.on == Wait::On::kPolling) return "polls a state that cannot change";
  if (wait.on == Wait::On::kOwnUnit) return "waits for the other threads of its block";
  if (wait.on == Wait::On::kPushes) return "waits for its copies out of VMEM";
  if (wait.on == Wait::On::kSubcoreBarrier) {
    return fmt::format("waits at the barrier, which {} of {} subcores have reached", wait.held,
                       wait.expected_arrivals);
  }
  if (wait.on == Wait::On::kNamedBarrier) {
    return fmt::format("waits at named barrier {}, which has {} of {} lanes", wait.wanted,
                       wait.held, wait.expected_arrivals);
  }
  if (wait.on == Wait::On::kBarrier) {
    return fmt::format("waits for phase {} of `{}`, which has {} of {} arrivals", wait.wanted,
                       text_of(wait.gate), wait.held, wait.expected_arrivals) +
           (wait.bytes_due != 0 ? fmt::format(" and lacks {} bytes", wait.bytes_due) : "");
  }
  std::string text = fmt::format("waits for {} on `{}`, which holds {}",
                                 amount_text(wait.wanted, wait.on == Wait::On::kDmaSemaphore),
                                 text_of(wait.gate), wait.held);
  if (wait.taken > 0)
    text +=
        fmt::format("; {} arrived, and earlier waits took {}", wait.held + wait.taken, wait.taken);
  return text;
}

Wording word(const Deadlock& deadlock) {
  Wording wording{
      .message = deadlock.threads == 1
                     ? "a thread waits, and nothing is left that could wake it"
                     : fmt::format("{} threads wait, and nothing is left that could wake them",
                                   deadlock.threads),
      .help =
          "every wait needs signals, copies or arrivals that add up to what it takes, and "
          "they must not come after another thread's wait for this one"};
  for (const Deadlock::Waiter& waiter : deadlock.waiters)
    wording.places.push_back({waiter.place, text_of(waiter.wait)});
  if (const size_t others = deadlock.threads - deadlock.waiters.size(); others > 0)
    wording.notes.push_back(fmt::format("{} more wait at the same lines", others));
  if (deadlock.last_sender) {
    wording.places.push_back(
        {*deadlock.last_sender,
         fmt::format("is the last to add to `{}`", text_of(deadlock.waiters[0].wait.gate))});
  }
  if (deadlock.deserter) {
    wording.places.push_back({*deadlock.deserter, "has ended without reaching the barrier"});
    wording.help = "have every subcore call plsc.subcore_barrier() equally often, outside pl.when";
  }
  if (deadlock.has_pollers) {
    wording.notes.emplace_back(
        "each loop that polls has seen the newest state and come back to where it was, while no "
        "other thread could move");
  }
  if (const auto& crowding = deadlock.crowding) {
    wording.notes.push_back(fmt::format(
        "{} of the blocks cannot start: {} holds at most {} of this kernel's blocks at once, "
        "and a waiting block keeps its place",
        crowding->waiting_blocks, crowding->chip, crowding->resident_blocks));
    wording.help =
        "blocks may wait for each other only if all of them are resident: launch no more "
        "blocks than there are SMs, and loop over the work inside them";
  }
  if (!deadlock.dropped_launch.empty()) {
    wording.notes.push_back(
        fmt::format("the launch of `{}` has no side effect and no result that is used, so XLA "
                    "drops it, with its signals",
                    deadlock.dropped_launch));
    wording.help = "give that kernel CompilerParams(has_side_effects=True)";
  }
  return wording;
}

Wording word(const RegistersExhausted& registers) {
  return {.message = fmt::format("a warpgroup waits for {} registers, and can get only {}",
                                 registers.wanted, registers.held + registers.spare),
          .places = {{registers.request,
                      fmt::format("asks for {} more than the {} that it has",
                                  registers.wanted - registers.held, registers.held)}},
          .notes = {"a block's warpgroups share 512 registers for each lane, and an increase "
                    "waits until others have given up enough"},
          .help = "decrease the other warpgroups, so that the budgets add up to at most 512"};
}

Wording word(const EndlessLoop& loop) {
  Wording wording{
      .message = fmt::format("a loop takes more than max_steps={} steps", loop.max_steps),
      .places = {{loop.loop, "is in this loop"}},
      .help = "check its bounds or its condition; if it does end, raise max_steps (--max-steps)"};
  if (loop.polls) wording.notes.emplace_back("it polls while no other thread can move");
  return wording;
}

Wording word(const SemaphoreLeak& leak) {
  const std::string name = text_of(leak.semaphore);
  const Wording::Step end{leak.scope_end, "ends the scope"};
  if (leak.is_unawaited_dma) {
    return {.message = fmt::format(
                "a DMA on `{}` has not been awaited in full when the semaphore's scope ends", name),
            .places = {{leak.sender, fmt::format("starts this DMA of {} bytes", leak.amount)}, end},
            .help =
                "wait once for each DMA, with a ref of its size; a remote DMA needs wait_send "
                "on the sender and wait_recv on the receiver"};
  }
  return {.message = fmt::format("`{}` still holds {} when its scope ends", name,
                                 amount_text(leak.amount, leak.counts_bytes)),
          .places = {{leak.sender, "gives it its last signal"}, end},
          .help =
              "wait for all that is signalled: the chip halts on a scratch semaphore that is "
              "not zero"};
}

Wording word(const UnfencedPush& push) {
  return {
      .message = fmt::format("a subcore ends without waiting for its copy to `{}`", push.target),
      .places = {{push.start, "starts the copy"}},
      .help =
          "wait for the write of the last copy out of VMEM; after wait_read(), with wait_write()"};
}

Wording word(const UnawaitedByProgram& dma) {
  return {
      .message = fmt::format("the program ends, and no launch has awaited a DMA on `{}` in full",
                             text_of(dma.semaphore)),
      .places = {{dma.start, fmt::format("starts this DMA of {} bytes", dma.amount)}},
      .help = "pass the semaphore and the arrays to a later launch, and wait there"};
}

Wording word(const CountLeftOver& count) {
  return {.message = fmt::format("`{}` still holds {} when another scope gets its memory",
                                 text_of(count.semaphore), count.count),
          .places = {{count.sender, "gives it its last signal"},
                     {count.next_scope, "allocates a semaphore in its place"}},
          .notes = {"JAX zeroes semaphores once for each launch, so the new one starts from that "
                    "count"},
          .help = "wait for all that is signalled before the scope ends"};
}

Wording word(const PhaseOvertaken& phase) {
  return {
      .message = fmt::format("phase {} of `{}` {} before phase {} is awaited", phase.completed,
                             text_of(phase.barrier),
                             phase.has_happened ? "has completed" : "can complete", phase.awaited),
      .places = {{phase.last_arrival, fmt::format("completes phase {}", phase.completed)},
                 {phase.wait, fmt::format("waits for phase {}", phase.awaited)}},
      .notes = {kParity},
      .help =
          "a thread that waits on a barrier must wait for every phase, and the next "
          "phase's arrivals must come after that"};
}

Wording word(const SurplusArrival& arrival) {
  return {
      .message = fmt::format("phase {} of `{}` gets more arrivals than the {} it expects",
                             arrival.phase, text_of(arrival.barrier), arrival.expected),
      .places = {{arrival.last_expected, "makes the last expected arrival"},
                 {arrival.surplus, "arrives before the phase has completed"}},
      .notes = {"each copy counts as an arrival, and the phase lasts until its data has landed"},
      .help = "count every copy in num_arrivals, or wait for the phase first"};
}

Wording word(const MisusedNamedBarrier& misuse) {
  Wording wording{.message = fmt::format("named barrier {} ", misuse.id)};
  if (misuse.earlier) wording.places.push_back({*misuse.earlier, "arrives"});
  wording.places.push_back({misuse.arrival, fmt::format("arrives, for {} lanes", misuse.count)});
  switch (misuse.fault) {
    case MisusedNamedBarrier::Fault::kOtherCount:
      wording.message += "is given two counts in one round";
      wording.help = "give every arrival the same number of lanes";
      break;
    case MisusedNamedBarrier::Fault::kPartOfAWarp:
      wording.message += "is given a count that is no multiple of 32";
      wording.help = "count whole warps";
      break;
    case MisusedNamedBarrier::Fault::kTooManyLanes:
      wording.message += "gets more lanes than it counts";
      wording.help = "count 128 lanes for each warpgroup that takes part, and 32 for each warp";
      break;
    case MisusedNamedBarrier::Fault::kUnordered:
      wording.message += "can count an arrival for its next round in this one";
      wording.help = "arrive again only after a wait that shows the round to be over";
      break;
    case MisusedNamedBarrier::Fault::kReserved:
      wording.message += "is one that Mosaic GPU uses itself";
      wording.notes = {
          "0 is the block's, and warpgroup i has i + 1; that clashes only if both are "
          "in use at once, which plsim does not see"};
      wording.help = "take a number above that of the warpgroups";
      break;
  }
  return wording;
}

Wording word(const MisusedCancel& misuse) {
  Wording wording{.message = misuse.failure
                                 ? "try_cluster_cancel is called after a request has failed"
                                 : "try_cluster_cancel is called after a block of the cluster has "
                                   "exited",
                  .notes = {"PTX leaves such a request undefined"},
                  .help = "have every block await every answer, and stop at the first failure"};
  if (misuse.failure) wording.places.push_back({*misuse.failure, "sees the failure"});
  wording.places.push_back({misuse.request, "asks again"});
  return wording;
}

Wording word(const PhaseNotAwaited& phase) {
  constexpr const char* kLateCopy =
      "a copy that nothing waits for may land after the block has given up its SMEM";
  constexpr const char* kOnlyArrivals =
      "JAX asks for every phase to be awaited, though no wait is left here that could go wrong";
  return {
      .message = fmt::format("a phase of `{}` has not been awaited when {}", text_of(phase.barrier),
                             phase.is_reused ? "its memory is reused" : "the block exits"),
      .places = {{phase.last_arrival, "completes the phase"},
                 {phase.scope_end, phase.is_reused ? "allocates the barrier again" : "exits"}},
      .notes = {phase.is_reused  ? kParity
                : phase.has_copy ? kLateCopy
                                 : kOnlyArrivals},
      .help = "wait for the last phase before the scope ends"};
}

}  // namespace plsim::sim
