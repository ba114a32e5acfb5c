#include "sim/trace/outline.h"

#include <map>

namespace plsim::sim::trace {
namespace {

class Outliner final : public Replay {
 public:
  explicit Outliner(Outline& outline)
      : Replay(*outline.recording, outline.table), outline_(outline) {}

  void on_scope(const ScopeChange& change) override {
    Replay::on_scope(change);
    const Buffer& buffer = change.buffer;
    if (change.boundary == Boundary::kCreation)
      outline_.buffers.push_back({&buffer.allocation, buffer.device, buffer.unit, step()});
  }

 private:
  struct Known {
    int32_t thread;
    int64_t grid_step;
    int32_t grid_index;
  };

  void before_step(const Start& start) override {
    date_findings(std::max(step(), 0));
    if (start.flight) {
      Outline::Step landing = outline_.steps[start.flight->started];
      landing.lands = start.flight->started;
      outline_.steps.push_back(landing);
      return;
    }
    const Agent& agent = start.thread->agent;
    const auto [entry, is_new] = known_.try_emplace(start.thread->id);
    Known& known = entry->second;
    if (is_new) known.thread = add_thread(*start.thread);
    if (is_new || known.grid_step != agent.step) {
      known = {known.thread, agent.step, static_cast<int32_t>(outline_.grid_indices.size())};
      outline_.grid_indices.push_back(run().engines[agent.part]->grid_index(agent));
    }
    outline_.threads[known.thread].last_step = steps();
    outline_.steps.push_back(
        {known.thread, start.line, known.grid_index, Outline::kNone, start.resumes});
  }

  void after_instruction(const Thread&, Flow, bool) override { date_findings(step()); }

  int32_t add_thread(const Thread& thread) {
    Agent agent = thread.agent;
    agent.step = -1;
    std::string name = run().engines[agent.part]->describe(agent);
    if (name.empty()) name = run().program.chip.is_tpu() ? "core 0" : "warpgroup 0";
    outline_.threads.push_back(
        {thread.id, agent, run().devices[agent.device].id, std::move(name), steps(), steps()});
    return static_cast<int32_t>(outline_.threads.size() - 1);
  }

  void date_findings(int32_t when) { found_at_.resize(run().findings.size(), when); }

  void at_end(bool mid_step) override {
    date_findings(mid_step ? step() : steps());
    const std::vector<Finding> again = run().findings.take();
    for (const Finding& finding : outline_.recording->record.findings) {
      Outline::Found& found = outline_.findings.emplace_back(Outline::Found{finding});
      found.place_steps.assign(finding.places.size(), Outline::kNone);
      if (finding.kind == Kind::kNonFinite && !finding.places.empty()) {  // a replay has found it
        found.step = finding.places[0].agent.trace_step;
        std::ranges::transform(finding.places, found.place_steps.begin(),
                               [](const Place& place) { return place.agent.trace_step; });
        continue;
      }
      const auto same = std::ranges::find(again, finding.identity(), &Finding::identity);
      if (same == again.end() ||
          !std::ranges::equal(same->places, finding.places, {}, &Place::lines, &Place::lines))
        continue;
      found.step = found_at_[same - again.begin()];
      for (size_t i = 0; i < same->places.size(); ++i) found.place_steps[i] = step_of(*same, i);
    }
    sort_threads();
  }

  // Where a device acts as a whole, it enters the kernel before a race, or else it leaves.
  int32_t step_of(const Finding& finding, size_t place) const {
    const Agent& agent = finding.places[place].agent;
    if (agent.trace_step >= 0) return agent.trace_step;
    if (finding.kind == Kind::kMemoryLimit) return Outline::kNone;
    const bool enters = finding.kind == Kind::kRace && place == 0;
    int32_t found = Outline::kNone;
    for (const Outline::ThreadEntry& thread : outline_.threads) {
      if (thread.agent.device != agent.device) continue;
      if (enters) return thread.first_step;
      found = std::max(found, thread.last_step);
    }
    return found;
  }

  void sort_threads() {
    std::ranges::sort(outline_.threads, {}, [](const Outline::ThreadEntry& thread) {
      const Agent& agent = thread.agent;
      return std::tuple(agent.device, agent.part, agent.unit, agent.warpgroup, agent.warp);
    });
    std::vector<int32_t> numbers(outline_.threads.size());
    for (size_t i = 0; i < numbers.size(); ++i)
      numbers[known_.at(outline_.threads[i].id).thread] = static_cast<int32_t>(i);
    for (Outline::Step& step : outline_.steps) step.thread = numbers[step.thread];
  }

  Outline& outline_;
  std::unordered_map<uint64_t, Known> known_;  // by the thread's id
  std::vector<int32_t> found_at_;
};

}  // namespace

Outline::Outline(std::shared_ptr<const Recording> recording, const Poll& poll)
    : recording(std::move(recording)), table(program()) {
  Outliner(*this).play(poll);
}

std::vector<int32_t> Outline::upcoming(int32_t from) const {
  std::vector<int32_t> next(threads.size(), kNone);
  for (auto at = static_cast<int32_t>(steps.size()); at-- > std::max(from, 0);) {
    if (steps[at].lands == kNone) next[steps[at].thread] = at;
  }
  return next;
}

int32_t Outline::find(int32_t from, int direction, int32_t thread,
                      std::span<const int32_t> wanted) const {
  std::vector<bool> is_wanted(table.lines.size());
  for (const int32_t line : wanted) is_wanted.at(line) = true;
  const auto count = static_cast<int32_t>(steps.size());
  for (int32_t at = direction < 0 ? std::min(from, count - 1) : std::max(from, 0);
       at >= 0 && at < count; at += direction < 0 ? -1 : 1) {
    const Step& step = steps[at];
    if (step.lands == kNone && !step.resumes && is_wanted[step.line] &&
        (thread == kNone || step.thread == thread)) {
      return at;
    }
  }
  return kNone;
}

}  // namespace plsim::sim::trace
