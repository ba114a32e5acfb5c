#include "sim/sync/semaphore.h"

#include <random>

#include "testing.h"

namespace plsim::sim {
namespace {

TEST_CASE("a wait acquires the shortest prefix of the signals") {
  Semaphore semaphore;
  std::vector<Epoch> epochs;
  for (uint32_t thread = 1; thread <= 3; ++thread) {
    Timeline sender(thread);
    epochs.push_back(sender.now());
    semaphore.signal(2, {}, epochs.back(), sender.release(), false);
  }
  Timeline waiter(0);
  semaphore.wait(waiter, 3, true, Visibility::kSystem);
  CHECK(waiter.knows(epochs[1]));
  CHECK_FALSE(waiter.knows(epochs[2]));
  CHECK(semaphore.level == 3);
}

// Thread 1 signals in series, which others interrupt now and then, as does what it learns.
TEST_CASE("a tidied history gives each wait what the whole one would") {
  constexpr uint32_t kThreads = 3;
  struct Signal {
    int64_t total;
    Epoch epoch;
    Knowledge released;
    bool is_remote;
  };
  for (uint32_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    std::vector<Timeline> senders = {Timeline(1), Timeline(2), Timeline(3)};
    std::vector<Signal> signals;
    Semaphore semaphore;
    int64_t total = 0, taken = 0;
    for (int step = 0; step < 600; ++step) {
      const uint32_t thread = random() % 40 < kThreads ? random() % kThreads : seed % kThreads;
      Timeline& sender = senders[thread];
      if (random() % 50 == 0) sender.acquire(senders[random() % kThreads].release());
      if (seed % 2 == 0) sender.release();
      const int64_t amount = random() % 60 == 0 ? 1 : 3;
      const Epoch epoch = sender.now();
      signals.push_back({total += amount, epoch, sender.release(), thread == 2});
      semaphore.signal(amount, {}, epoch, signals.back().released, thread == 2);
      if (random() % 30 != 0) continue;

      const int64_t wanted = 1 + random() % std::min<int64_t>(total - taken, 60);
      const Visibility visibility = random() % 2 == 0 ? Visibility::kSystem : Visibility::kDevice;
      Timeline waiter(0);
      semaphore.wait(waiter, wanted, true, visibility);
      taken += wanted;
      Knowledge expected;
      for (const Signal& signal : signals) {
        if (visibility == Visibility::kSystem || !signal.is_remote) expected.join(signal.released);
        if (signal.total >= taken) break;
      }
      REQUIRE(waiter.knowledge().covers(expected));
      REQUIRE(expected.covers(waiter.knowledge()));
    }
  }
}

TEST_CASE("a long run of signals is kept in little memory, awaited or not") {
  const bool is_awaited = GENERATE(false, true);
  Semaphore semaphore;
  Timeline sender(1), waiter(0);
  for (int i = 0; i < 20'000; ++i) {
    const Epoch epoch = sender.now();
    semaphore.signal(1, {}, epoch, sender.release(), false);
    if (is_awaited) semaphore.wait(waiter, 1, true, Visibility::kSystem);
  }
  CHECK(semaphore.changes_kept() < 50);
}

TEST_CASE("signals that no wait takes are kept at both ends, and not in between") {
  constexpr uint32_t kEach = 40'000;
  Semaphore semaphore;
  Timeline first(1), second(2);
  for (uint32_t i = 0; i < kEach; ++i) {
    for (Timeline* sender : {&first, &second}) {
      const Epoch epoch = sender->now();
      semaphore.signal(1, {}, epoch, sender->release(), false);
    }
  }
  CHECK(semaphore.changes_kept() < kEach);
  for (const uint32_t rounds : {1U, 4000U, kEach / 2, kEach - 4000}) {
    Timeline waiter(0);
    semaphore.wait(waiter, int64_t{2} * rounds, false, Visibility::kSystem);
    CHECK(waiter.knows(Epoch{2, rounds}));
    CHECK(waiter.knows(Epoch{1, rounds + 1}) == (rounds == kEach / 2));
  }
}

// With `ordered`, each DMA started after the send of the one before had been awaited.
TEST_CASE("a DMA is complete when the amounts taken force it to be") {
  const bool ordered = GENERATE(false, true);
  constexpr size_t kCount = 100'000;  // too many for a cost that is not linear
  Semaphore semaphore;
  Channel channel{.id = 1};
  std::vector<CompletionPtr> arrivals;
  for (size_t i = 0; i < kCount; ++i) {
    const CompletionPtr& arrival = arrivals.emplace_back(new Completion);
    arrival->follows_rank = channel.sent;
    semaphore.expect({.amount = 8, .target = arrival, .channel = &channel});
    semaphore.level += 8;
    if (ordered) channel.add_sent(arrival);
  }
  Timeline waiter(0);
  size_t wrong = 0;
  for (size_t i = 0; i + 1 < kCount; ++i) {
    semaphore.wait(waiter, 7, true, Visibility::kSystem);
    wrong += waiter.knows(*arrivals[i]) ? 1 : 0;
    semaphore.wait(waiter, 1, true, Visibility::kSystem);
    wrong += waiter.knows(*arrivals[i]) == ordered ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(semaphore.unawaited());
  semaphore.wait(waiter, 8, true, Visibility::kSystem);
  CHECK(waiter.knows(*arrivals.front()));
  CHECK(waiter.knows(*arrivals.back()));
  CHECK_FALSE(semaphore.unawaited());
}

}  // namespace
}  // namespace plsim::sim
