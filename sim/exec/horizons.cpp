#include "sim/exec/horizons.h"

#include "sim/exec/run.h"

namespace plsim::sim {

void Horizons::begin() {
  touches_.resize(run_.devices.size());
  for (size_t index = 0; index < run_.devices.size(); ++index) {
    const Device& device = run_.devices[index];
    entries_.push_back(device.host.now());
    // Alone, a device tells no peer of its accesses.
    for (size_t i = 0; run_.devices.size() > 1 && i < device.legacy().arrays.size(); ++i) {
      if (device.legacy().arrays[i].is_followed) touches_[index][run_.program.arrays[i]->index];
    }
  }
}

const Knowledge& Horizons::token_for(const Horizon& horizon) {
  Timeline timeline = run_.actors.new_timeline();
  const Epoch epoch = timeline.now();
  return tokens_.emplace_back(Token{horizon, epoch, timeline.release()}).knowledge;
}

void Horizons::grant(int owner, const Use& use, const Knowledge& epoch) {
  const int id = run_.devices[owner].id;
  for (Device& device : run_.devices) {
    if (device.id == id || use.is_within(device.legacy().horizon.of(id)))
      device.host.acquire(epoch);
  }
  for (Token& token : tokens_) {
    if (use.is_within(token.horizon.of(id))) token.knowledge.join(epoch);
  }
}

bool Horizons::has_seen(const Timeline& timeline, int id, int64_t launch) const {
  for (int index = 0; index < std::ssize(run_.devices); ++index) {
    const Device& device = run_.devices[index];
    if (knows_entry(timeline, index) &&
        (device.id == id || device.legacy().horizon.of(id).launch >= launch))
      return true;
  }
  return std::ranges::any_of(tokens_, [&](const Token& token) {
    return timeline.knows(token.epoch) && token.horizon.of(id).launch >= launch;
  });
}

void Horizons::on_access(const Access& access) {
  const Buffer& buffer = *access.view.buffer;
  const auto found = touches_[buffer.device].find(buffer.allocation.index);
  if (found == touches_[buffer.device].end()) return;
  Touches& touches = found->second;
  if (access.completion) return touches.completions.push_back(access.completion);
  const Epoch now = access.timeline.now();
  if (now.thread != touches.last.thread || now.time != touches.last.time)
    touches.ends.raise(touches.last = now);
}

void Horizons::settle() {
  for (auto& arrays : touches_) {
    for (auto& [array, touches] : arrays) {
      for (const CompletionPtr& completion : touches.completions) {
        touches.has_ended &= !completion->witnesses.empty();
        if (touches.has_ended) touches.ends.raise(completion->witnesses[0]);
      }
    }
  }
}

Horizon Horizons::of(const Knowledge& knowledge) const {
  Horizon horizon;
  const bool knows_all =
      std::ranges::all_of(entries_, [&](Epoch entry) { return knowledge.seen.covers(entry); });
  for (size_t index = 0; index < run_.devices.size(); ++index) {
    if (!knowledge.seen.covers(entries_[index])) continue;
    const Device& device = run_.devices[index];
    Horizon::Sight sight{device.legacy().number};
    for (const auto& [array, touches] : touches_[index]) {
      if (array < Use::kMaxArrays && touches.has_ended && knowledge.seen.covers(touches.ends))
        sight.arrays |= uint64_t{1} << array;
    }
    horizon.raise(device.id, sight);
    // A launch of several devices has all of them, so then none can tell more of another.
    if (!knows_all || run_.devices.size() == 1) horizon.join(device.legacy().horizon);
  }
  for (const Token& token : tokens_) {
    if (knowledge.seen.covers(token.epoch)) horizon.join(token.horizon);
  }
  return horizon;
}

}  // namespace plsim::sim
