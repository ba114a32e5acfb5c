#include "sim/sync/semaphore.h"

#include <algorithm>

namespace plsim::sim {
namespace {

constexpr size_t kMaxStaleness = 4;
// A change that this many threads have seen counts as seen by all, which bounds a read's cost.
constexpr size_t kMaxObservers = 64;
constexpr size_t kShortHistory = 32;
constexpr ptrdiff_t kKeptAtEachEnd = 8192;

}  // namespace

Semaphore::Change& Semaphore::append(Epoch epoch) {
  if (history_.empty()) history_.emplace_back();
  if (history_.size() > std::max(2 * tidied_, kShortHistory)) tidy();
  const Change& last = history_.back();
  return history_.emplace_back(
      Change{level, last.signalled, last.from_anywhere, last.from_device, {epoch}});
}

// Reads see only the newest changes, and waits only the signals that none has taken.
void Semaphore::tidy() {
  const auto recent = history_.end() - kMaxStaleness - 1;
  auto kept = history_.begin();
  int64_t signalled = signals_taken_;
  for (auto change = history_.begin(); change != recent; ++change) {
    if (change->signalled <= signalled) continue;
    signalled = change->signalled;
    if (kept == history_.begin() || !kept[-1].absorb(*change)) std::swap(*kept++, *change);
  }
  history_.erase(kept, recent);
  // A wait that ends in the gap acquires the signals up to its far side, which have all arrived.
  if (std::ssize(history_) > 2 * kKeptAtEachEnd)
    history_.erase(history_.begin() + kKeptAtEachEnd, history_.end() - kKeptAtEachEnd);
  tidied_ = history_.size();
}

bool Semaphore::Change::absorb(const Change& next) {
  const Epoch first = observers[0], theirs = next.observers[0];
  if (repeats == 0) period = theirs.time - first.time;
  const bool is_next_in_series = next.repeats == 0 && amount > 0 && next.amount == amount &&
                                 next.signalled == signalled + amount &&
                                 next.is_remote == is_remote && theirs.thread == first.thread &&
                                 theirs.time == first.time + (repeats + 1) * period;
  const auto agrees = [&](Visibility visibility) {
    const Knowledge expected = knowledge(visibility, repeats + 1);
    const Knowledge actual = next.knowledge(visibility, 0);
    return expected.covers(actual) && actual.covers(expected);
  };
  if (!is_next_in_series || !agrees(Visibility::kSystem) || !agrees(Visibility::kDevice))
    return false;
  ++repeats;
  signalled = next.signalled;
  return true;
}

Knowledge Semaphore::Change::knowledge(Visibility visibility, uint32_t repeat) const {
  const bool is_system = visibility == Visibility::kSystem;
  Knowledge known = is_system ? from_anywhere : from_device;
  if (repeat > 0 && (is_system || !is_remote))
    known.seen.raise({observers[0].thread, observers[0].time + repeat * period});
  return known;
}

void Semaphore::preset(int64_t count) {
  if (count != 0) signal(count, {}, {}, {}, false);
}

void Semaphore::signal(int64_t amount, const Site& site, Epoch epoch, const Knowledge& released,
                       bool remote) {
  level += amount;
  last_sender_ = site;
  Change& change = append(epoch);
  change.amount = static_cast<int32_t>(amount);
  change.is_remote = remote;
  change.signalled += std::max<int64_t>(amount, 0);
  signals_taken_ -= std::min<int64_t>(amount, 0);
  change.from_anywhere.join(released);
  if (!remote) change.from_device.join(released);
}

void Semaphore::wait(Timeline& waiter, int64_t amount, bool decrement, Visibility visibility) {
  const int64_t available = history_.empty() ? 0 : history_.back().signalled - signals_taken_;
  const int64_t from_signals = std::min(amount, std::max<int64_t>(available, 0));
  if (decrement) {
    level -= amount;
    taken_ += amount;
  }
  if (from_signals > 0) {
    const int64_t needed = signals_taken_ + from_signals;
    Change& enough = *std::partition_point(history_.begin(), history_.end(),
                                           [&](const Change& c) { return c.signalled < needed; });
    const int64_t spare = enough.repeats == 0 ? 0 : (enough.signalled - needed) / enough.amount;
    waiter.acquire(enough.knowledge(visibility, std::max<int64_t>(enough.repeats - spare, 0)));
    if (decrement) {
      signals_taken_ = needed;
      append(waiter.now());
    } else {
      enough.observe(waiter.now());
    }
  }
  if (amount > from_signals) dmas_.take(amount - from_signals, waiter);
}

std::vector<Semaphore::Signalled> Semaphore::untaken() const {
  std::vector<Signalled> signals;
  int64_t counted = signals_taken_;
  for (const Change& change : history_) {
    if (change.signalled <= counted) continue;
    signals.push_back(
        {change.signalled - counted, change.knowledge(Visibility::kSystem, change.repeats)});
    counted = change.signalled;
  }
  return signals;
}

bool Semaphore::holds_signal_known_to(const Timeline& thread) const {
  return std::ranges::any_of(history_, [&](const Change& change) {
    return change.amount > 0 && change.signalled > signals_taken_ && change.is_known_to(thread);
  });
}

void Semaphore::expect(DmaEnd end) {
  last_sender_ = end.site;
  dmas_.add(std::move(end));
}

void Semaphore::Change::observe(Epoch epoch) {
  if (observers.size() < kMaxObservers && observers.back().thread != epoch.thread)
    observers.push_back(epoch);
}

bool Semaphore::Change::is_known_to(const Timeline& reader) const {
  return observers.size() == kMaxObservers ||
         std::any_of(observers.begin(), observers.end(), [&](Epoch e) { return reader.knows(e); });
}

size_t Semaphore::readable_counts(const Timeline& reader) const {
  size_t counts = 1;
  while (counts < history_.size() && counts <= kMaxStaleness &&
         !history_[history_.size() - counts].is_known_to(reader)) {
    ++counts;
  }
  return counts;
}

int64_t Semaphore::read(Timeline& reader, size_t age) {
  if (history_.empty()) return level;
  Change& seen = history_[history_.size() - 1 - age];
  reader.acquire(seen.from_anywhere);
  seen.observe(reader.now());
  return age == 0 ? level : seen.level;
}

}  // namespace plsim::sim
