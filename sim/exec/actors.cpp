#include "sim/exec/actors.h"

#include <fmt/format.h>

#include <algorithm>

#include "sim/exec/deadlock.h"

namespace plsim::sim {
namespace {

constexpr int64_t kEnoughIdleness = 1'000'000;
constexpr size_t kFewPollers = 16;

// The turn at which a run ends is a part of its schedule, and stored schedules end here.
bool have_polled_for_long(const std::vector<Thread*>& pollers) {
  int64_t idleness = 0;
  for (const Thread* poller : pollers) {
    if (poller->idleness <= Thread::kIdlenessOfARepeat) return false;
    idleness += poller->idleness;
  }
  return idleness >= kEnoughIdleness;
}

}  // namespace

void Actors::run_to_end() {
  while (ready_.size() > 0 || !live_.empty()) {
    run_.heartbeat();
    if (ready_.size() == 0) {
      for (const auto& [number, sleeper] : std::exchange(sleepers_, {}))
        pollers_.push_back(sleeper);
      halt_if_stuck();
      wake_pollers();
    }
    take_turn();
  }
}

// If no gate has changed since the last stall, and each poller has since gone round its loop on the
// newest counts and come back to where it was, then every later round will be the same.
void Actors::halt_if_stuck() {
  const Stall stall{version_, pollers_.size()};
  const bool is_unchanged = stall == std::exchange(last_stall_, stall);
  const bool is_proved = is_unchanged && std::ranges::all_of(pollers_, [](const Thread* poller) {
                           return poller->repeats >= 2;  // the first may have read a stale count
                         });
  vain_polls_ = (is_unchanged ? vain_polls_ : 0) + std::ssize(pollers_);
  const int64_t max_steps = run_.options.max_steps;
  const bool is_past_limit = vain_polls_ > std::max(max_steps, kEnoughIdleness);
  if (pollers_.empty() || (is_proved && (is_past_limit || have_polled_for_long(pollers_))))
    halt_at_deadlock(run_, live_threads());
  if (!is_past_limit) return;
  const Site loop = (*std::ranges::min_element(pollers_, {}, &Thread::repeats))->site();
  if (vain_polls_ / std::ssize(pollers_) <= max_steps) {
    refuse(*loop.op, fmt::format("{} threads have polled {} times in vain, and plsim cannot tell "
                                 "whether their loops end; a larger max_steps lets them go on",
                                 pollers_.size(), vain_polls_));
  }
  run_.halt({loop.op}, EndlessLoop{run_.place(loop), max_steps, true});
}

void Actors::take_turn() {
  if (last_thread_ && last_thread_->ready_index < 0) last_thread_ = nullptr;
  Actor& actor = *scheduler_.pick(ready_, last_thread_);
  actor.last_turn = ++turns_;
  fingerprint_ = mix(fingerprint_, actor.id);
  auto* transfer = actor.is_transfer ? static_cast<Transfer*>(&actor) : nullptr;
  if (!transfer) last_thread_ = &actor;
  if (transfer && run_.follower) run_.follower->before_landing(*transfer);
  try {
    actor.advance();
  } catch (const Unsupported& error) {
    const auto* thread = dynamic_cast<const Thread*>(&actor);
    refuse(transfer ? *transfer->site.op
           : thread ? *thread->site().op
                    : run_.program.kernel,
           error.what());
  }
  if (!transfer) return;
  run_.notify(&Observer::on_completion, *transfer);
  ready_.set(actor, false);
  transfers_.erase(transfer->position);
}

void Actors::wake_pollers() {
  for (Thread* poller : pollers_) ready_.set(*poller, true);
  pollers_.clear();
}

// Waking all at each change would take quadratic time. The first and the last are the likeliest to
// have their turn, and the third goes round, so that none starves. A stall wakes the rest.
void Actors::wake_some_pollers() {
  has_been_lazy_ = true;
  for (Thread* poller : pollers_) sleepers_.emplace(poller->timeline.now().thread, poller);
  pollers_.clear();
  const auto wake = [&](auto sleeper) {
    ready_.set(*sleeper->second, true);
    sleepers_.erase(sleeper);
  };
  const auto next = sleepers_.upper_bound(last_woken_);
  last_woken_ = (next == sleepers_.end() ? sleepers_.begin() : next)->first;
  wake(sleepers_.find(last_woken_));
  if (!sleepers_.empty()) wake(sleepers_.begin());
  if (!sleepers_.empty()) wake(std::prev(sleepers_.end()));
}

void Actors::changed(Gate& gate) {
  ++version_;
  if (run_.follower) run_.follower->on_change(gate);
  touch(gate.id);
  // The waiters that are ready come first, so only those next to the new boundary change.
  const auto blocked = std::ranges::partition_point(gate.waiters, &Thread::can_pass);
  for (auto it = blocked; it != gate.waiters.begin() && it[-1]->ready_index < 0; --it)
    ready_.set(*it[-1], true);
  for (auto it = blocked; it != gate.waiters.end() && (*it)->ready_index >= 0; ++it)
    ready_.set(**it, false);
  const bool is_crowd = pollers_.size() > kFewPollers || !sleepers_.empty();
  is_crowd&& scheduler_.is_lazy ? wake_some_pollers() : wake_pollers();
}

size_t Actors::choose(Choice choice, size_t options) {
  if (options == 1) return 0;
  const size_t taken = scheduler_.choose(choice, options);
  fingerprint_ = mix(fingerprint_, taken);
  return taken;
}

Transfer& Actors::start_transfer(Thread& issuer, std::function<void()> land, bool held,
                                 std::vector<CompletionPtr> withdrawn_proofs) {
  Transfer& transfer = transfers_.emplace_front(mix(issuer.id, issuer.transfers_started++),
                                                issuer.site(), std::move(land));
  transfer.position = transfers_.begin();
  transfer.withdrawn_proofs = std::move(withdrawn_proofs);
  touch(transfer.id);
  ready_.set(transfer, !held);
  run_.notify(&Observer::on_start, transfer);
  return transfer;
}

std::unique_ptr<Frame> Actors::take_frame() {
  if (spare_frames_.empty()) {
    run_.buffers.count_bytes(static_cast<int64_t>(run_.program.frame.bytes));
    return std::make_unique<Frame>(run_.program.frame);
  }
  std::unique_ptr<Frame> frame = std::move(spare_frames_.back());
  spare_frames_.pop_back();
  return frame;
}

void Actors::enlist(Thread& thread) {
  live_.insert(&thread);
  touch(thread.id);
  ready_.set(thread, true);
}

void Actors::park(Thread& thread) {
  ready_.set(thread, false);
  pollers_.push_back(&thread);
}

void Actors::retire(Thread& thread, std::unique_ptr<Frame> frame) {
  live_.erase(&thread);
  ready_.set(thread, false);
  last_thread_ = nullptr;
  spare_frames_.push_back(std::move(frame));
  run_.devices[thread.agent.device].host.acquire(thread.timeline.release());
}

}  // namespace plsim::sim
