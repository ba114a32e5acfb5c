#include "sim/exec/lasting_semaphores.h"

#include "sim/exec/run.h"

namespace plsim::sim {
namespace {

// Later signals are kept as one, which knows what the last of them does.
constexpr size_t kMaxSignalsKept = 64;
constexpr size_t kFewReaches = 256;

Site start_of(const OpenDma& dma, int device) {
  return {dma.start, {.device = device, .is_of_earlier_launch = true}};
}

}  // namespace

void LastingSemaphores::add(Semaphore& semaphore, LastingKey key, int64_t count) {
  const Legacy& legacy = run_.devices[semaphore.buffer->device].legacy();
  if (!legacy.is_in_program()) return semaphore.preset(count);
  Lasting& lasting = semaphores_[semaphore.id] = {&semaphore, key, count};
  if (const auto left = legacy.untaken_signals.find(key); left != legacy.untaken_signals.end()) {
    for (const Legacy::Signal& signal : left->second)
      lasting.signals.emplace_back(signal.amount, &run_.horizons.token_for(signal.sender));
  }
  for (const auto& dma : legacy.open_dmas) {
    if (dma->key == key) lasting.dmas.emplace_back(dma, &run_.horizons.token_for(dma->issuer));
  }
}

const LastingKey* LastingSemaphores::key_of(const Gate& gate) const {
  const auto found = semaphores_.find(gate.id);
  return found == semaphores_.end() ? nullptr : &found->second.key;
}

const LastingSemaphores::Ends& LastingSemaphores::ends_of(
    const std::shared_ptr<const OpenDma>& dma) {
  const auto [entry, is_new] = ends_.try_emplace(dma.get());
  if (is_new) {
    entry->second = {new Completion, dma->has_target ? new Completion : nullptr};
    inherited_[entry->second.source.get()] = dma;
  }
  return entry->second;
}

void LastingSemaphores::resume_accesses() {
  for (int index = 0; index < std::ssize(run_.devices); ++index) {
    Device& device = run_.devices[index];
    const Legacy& legacy = device.legacy();
    for (size_t i = 0; i < std::min(legacy.arrays.size(), run_.program.signature.inputs.size());
         ++i) {
      for (const ArrayPast::InFlight& access : legacy.arrays[i].past.in_flight) {
        if (std::ranges::count(legacy.open_dmas, access.dma) == 0) continue;
        const Ends& ends = ends_of(access.dma);
        device.buffers[i]->has_past = true;
        run_.notify(
            &Observer::on_scope,
            ScopeChange{.site = start_of(*access.dma, index),
                        .boundary = Boundary::kEarlierLaunch,
                        .buffer = *device.buffers[i],
                        .timeline = &device.host,
                        .kind = access.kind,
                        .completion = access.kind == AccessKind::kRead ? ends.source : ends.target,
                        .bytes = access.bytes});
      }
    }
  }
}

void LastingSemaphores::resume_counts() {
  for (const auto& [id, lasting] : semaphores_) {
    Semaphore& semaphore = *lasting.semaphore;
    int64_t count = lasting.count;
    // The run that started these has seen them land, so their amounts are in the count.
    for (const auto& [dma, issuer] : lasting.dmas) {
      const Ends& ends = ends_of(dma);
      semaphore.expect({dma->amount, start_of(*dma, semaphore.buffer->device), *issuer, ends.source,
                        ends.target});
      semaphore.level += dma->amount;
      count -= dma->amount;
    }
    if (count < 0 && !lasting.dmas.empty()) {
      Timeline earlier_waiter = run_.actors.new_timeline();
      semaphore.wait(earlier_waiter, std::min(-std::exchange(count, 0), semaphore.level), true,
                     Visibility::kSystem);
    }
    for (const auto& [amount, sender] : lasting.signals) {
      const int64_t part = std::min(amount, count);
      if (part <= 0) break;
      semaphore.signal(part, {}, {}, *sender, false);
      count -= part;
    }
    semaphore.preset(count);
  }
}

void LastingSemaphores::on_access(const Access& access) {
  if (!access.completion || !access.completion->outlives_launch) return;
  if (reaches_.size() > std::max(2 * reaches_kept_, kFewReaches)) {
    std::erase_if(reaches_, [](const auto& entry) { return !entry.first->witnesses.empty(); });
    reaches_kept_ = reaches_.size();
  }
  reaches_[access.completion.get()] = {access.completion, access.view.buffer, access.kind,
                                       access.footprint.intervals()};
}

void LastingSemaphores::bequeath_signals(const Lasting& lasting, Legacy& legacy) const {
  std::vector<Semaphore::Signalled> untaken = lasting.semaphore->untaken();
  for (; untaken.size() > kMaxSignalsKept; untaken.pop_back()) {
    untaken.end()[-2].amount += untaken.back().amount;
    untaken.end()[-2].knowledge = untaken.back().knowledge;
  }
  legacy.untaken_signals.erase(lasting.key);
  for (const Semaphore::Signalled& signal : untaken) {
    legacy.untaken_signals[lasting.key].push_back(
        {signal.amount, run_.horizons.of(signal.knowledge)});
  }
}

std::shared_ptr<const OpenDma> LastingSemaphores::open(const Lasting& lasting, const DmaEnd& end) {
  if (const auto known = inherited_.find(end.source.get()); known != inherited_.end())
    return known->second;
  const int device = lasting.semaphore->buffer->device;
  Legacy& legacy = run_.devices[device].legacy();
  auto dma = std::make_shared<const OpenDma>(
      OpenDma{legacy.self, end.site.op, lasting.key, cell_of(*lasting.semaphore), end.amount,
              run_.horizons.of(end.issuer), end.target != nullptr});
  for (const CompletionPtr& completion : {end.source, end.target}) {
    const auto found = reaches_.find(completion.get());
    if (found == reaches_.end() || found->second.buffer->device != device) continue;
    const auto& [held, buffer, kind, bytes] = found->second;
    if (buffer->allocation.owner != Allocation::Owner::kDevice) {
      run_.memory.hand_over_at(Boundary::kReuse, *buffer);
      continue;
    }
    for (size_t i = 0; i < legacy.arrays.size(); ++i) {
      if (run_.program.arrays[i] == &buffer->allocation)
        legacy.arrays[i].past.in_flight.push_back({dma, kind, bytes, buffer->allocation.name});
    }
  }
  return dma;
}

void LastingSemaphores::bequeath() {
  for (const auto& [id, lasting] : semaphores_) {
    Legacy& legacy = run_.devices[lasting.semaphore->buffer->device].legacy();
    bequeath_signals(lasting, legacy);
    const LastingKey key = lasting.key;
    std::erase_if(legacy.open_dmas, [&](const auto& dma) { return dma->key == key; });
    for (const DmaEnd* end : lasting.semaphore->all_unawaited())
      legacy.open_dmas.push_back(open(lasting, *end));
  }
}

}  // namespace plsim::sim
