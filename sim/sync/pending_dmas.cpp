#include "sim/sync/pending_dmas.h"

#include <algorithm>

namespace plsim::sim {
namespace {

constexpr size_t kProofsKept = 32;

void complete(const DmaEnd& dma, Timeline& waiter) {
  waiter.acquire(dma.issuer);
  if (dma.source) waiter.witness(*dma.source);
  if (dma.arrival) {
    dma.arrival->near_miss = NearMiss::kOnlySourceAwaited;
    if (dma.channel) dma.channel->add_sent(dma.arrival);
  }
  if (!dma.target) return;
  waiter.witness(*dma.target);
  if (!dma.channel) return;
  for (auto& earlier = dma.channel->unconfirmed;
       !earlier.empty() && earlier.front()->sent_rank <= dma.target->follows_rank;
       earlier.pop_front())
    waiter.witness(*earlier.front());
}

}  // namespace

PendingDmas::Lane& PendingDmas::lane_of(const DmaEnd& dma) {
  const Channel* channel = dma.target ? dma.channel : nullptr;
  auto lane = std::find_if(lanes_.begin(), lanes_.end(), [&](const Lane& known) {
    return known.channel == channel && known.is_in_order == dma.is_in_order;
  });
  return lane == lanes_.end() ? lanes_.emplace_back(Lane{channel, dma.is_in_order}) : *lane;
}

void PendingDmas::add(DmaEnd dma) {
  Lane& lane = lane_of(dma);
  const int64_t amount = dma.amount;
  lane.entries.push_back({std::move(dma), lane.total});
  lane.total += amount;
  missing_ += amount;
  ++count_;
}

void PendingDmas::take(int64_t amount, Timeline& waiter) {
  missing_ -= amount;
  for (; missing_ <= 0 && !inferred_.empty(); inferred_.pop_back())
    inferred_.back()->is_inferred = false;
  for (Lane& lane : lanes_) {
    // DMAs make progress together, so while anything is missing it could be a part of any of them.
    const auto is_forced = [&](const Entry& entry) {
      return missing_ <= (lane.is_in_order ? lane.total - entry.offset - entry.dma.amount : 0);
    };
    while (!lane.entries.empty() && is_forced(lane.entries.front())) complete_first(lane, waiter);
    if (missing_ <= 0) continue;
    note_near_misses(lane);
    if (lane.channel) complete_overtaken(lane, waiter);
  }
  if (proofs_.size() > 2 * kProofsKept) proofs_.erase(proofs_.begin(), proofs_.end() - kProofsKept);
}

void PendingDmas::complete_first(Lane& lane, Timeline& waiter) {
  Entry& entry = lane.entries.front();
  complete(entry.dma, waiter);
  if (missing_ > 0 && entry.dma.target) {
    entry.dma.target->is_inferred = true;
    // Those that no access remembers need no undoing.
    if (inferred_.size() == inferred_.capacity())
      std::erase_if(inferred_, [](const CompletionPtr& old) { return old->use_count() == 1; });
    inferred_.push_back(entry.dma.target);
  }
  // The block pipeline's copies have no source to witness, and semaphores of their own.
  if (entry.dma.source && entry.dma.target) proofs_.push_back({std::move(entry), waiter.now()});
  lane.entries.pop_front();
  --count_;
}

std::vector<CompletionPtr> PendingDmas::withdraw_proofs(const Timeline& issuer,
                                                        const Completion& arrival) {
  std::vector<CompletionPtr> withdrawn;
  for (size_t i = proofs_.size(); i-- > 0 && !issuer.knows(proofs_[i].wait);) {
    const CompletionPtr proved = proofs_[i].entry.dma.target;
    // A second witness has learnt of it from a later DMA of its channel.
    if (proved->arrives_before(arrival) || proved->witnesses.size() > 1) continue;
    proved->witnesses.clear();
    proved->near_miss = NearMiss::kSharedSemaphore;
    withdrawn.push_back(proved);
    std::deque<Entry>& entries = lane_of(proofs_[i].entry.dma).entries;
    const int64_t offset = proofs_[i].entry.offset;
    entries.insert(std::ranges::upper_bound(entries, offset, {}, &Entry::offset),
                   std::move(proofs_[i].entry));
    ++count_;
    proofs_.erase(proofs_.begin() + static_cast<int64_t>(i));
  }
  return withdrawn;
}

// Had a DMA not arrived, all that must arrive after it would be missing too, and some of its own.
void PendingDmas::complete_overtaken(Lane& lane, Timeline& waiter) {
  const auto unbegun = std::partition_point(
      lane.entries.begin(), lane.entries.end(),
      [&](const Entry& entry) { return lane.total - entry.offset >= missing_; });
  if (unbegun == lane.entries.begin()) return;
  const uint64_t rank = unbegun[-1].dma.target->follows_rank;
  if (rank <= lane.settled_rank) return;
  lane.settled_rank = rank;
  const auto kept = std::remove_if(lane.entries.begin(), unbegun, [&](const Entry& entry) {
    const uint64_t sent_rank = entry.dma.target->sent_rank;
    if (sent_rank == 0 || sent_rank > rank) return false;
    complete(entry.dma, waiter);
    return true;
  });
  count_ -= unbegun - kept;
  lane.entries.erase(kept, unbegun);
}

void PendingDmas::note_near_misses(Lane& lane) const {
  using enum NearMiss;
  for (auto entry = lane.entries.rbegin(); entry != lane.entries.rend() && !entry->passed_over;
       ++entry) {
    entry->passed_over = true;
    for (Completion* end : {entry->dma.source.get(), entry->dma.target.get()}) {
      if (end) end->near_miss = count_ > 1 ? kSharedSemaphore : kPartialWait;
    }
  }
}

std::vector<const DmaEnd*> PendingDmas::all() const {
  std::vector<const DmaEnd*> ends;
  for (const Lane& lane : lanes_) {
    for (const Entry& entry : lane.entries) ends.push_back(&entry.dma);
  }
  return ends;
}

const DmaEnd* PendingDmas::any() const {
  for (const Lane& lane : lanes_) {
    if (!lane.entries.empty()) return &lane.entries.back().dma;
  }
  return nullptr;
}

}  // namespace plsim::sim
