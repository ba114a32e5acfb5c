#include "sim/sparsecore/parallel_loops.h"

#include "sim/memory/element_set.h"
#include "sim/tpu/units.h"

namespace plsim::sim::sparsecore {

ParallelLoops::ParallelLoops(Run& run)
    : run_(run), units_(tpu::unit_count(run.program.chip)), nests_(run.devices.size() * units_) {}

void ParallelLoops::enter(const Thread& thread) {
  nest_of(thread.agent).loops.push_back({thread.site().op, stamps_ + 1, stamps_ + 1, 0});
}

void ParallelLoops::begin_iteration(const Thread& thread, int64_t index) {
  Loop& loop = nest_of(thread.agent).loops.back();
  loop.current = ++stamps_;
  loop.index = index;
}

void ParallelLoops::leave(const Thread& thread) {
  Nest& nest = nest_of(thread.agent);
  nest.loops.pop_back();
  if (nest.loops.empty()) nest.pasts.clear();
}

const ParallelLoops::Loop* ParallelLoops::Nest::separating(const Past& past) const {
  const auto found = std::ranges::find_if(loops, [&](const Loop& loop) {
    return past.stamp >= loop.first && past.stamp < loop.current;
  });
  return found == loops.end() ? nullptr : &*found;
}

void ParallelLoops::on_access(const Access& access) {
  Nest& nest = nest_of(access.site.agent);
  const Buffer& buffer = *access.view.buffer;
  if (nest.loops.empty() || !buffer.data || !buffer.allocation.is_written) return;
  const bool adds = access.kind == AccessKind::kWrite && access.site.op->int_or("add", 0) != 0;
  const AccessKind kind = adds ? AccessKind::kAtomic : access.kind;
  const Loop& innermost = nest.loops.back();
  const Past now{access.site.op, innermost.current, static_cast<int32_t>(innermost.index),
                 static_cast<uint8_t>(nest.loops.size()), access.via};
  IntervalMap<Pasts>& pasts = nest.pasts[&buffer];
  for (const Interval range : access.footprint.intervals()) {
    pasts.update(range, [&](Interval bytes, Pasts& earlier) {
      for (const AccessKind other : {AccessKind::kWrite, AccessKind::kAtomic, AccessKind::kRead}) {
        Past& past = earlier[static_cast<size_t>(other)];
        const Loop* loop = nest.separating(past);
        if (loop && (other != kind || kind == AccessKind::kWrite))
          report(access, bytes, past, other, *loop);
        // What conflicts with the newer access would conflict with an unordered older one too.
        if (other == kind && !loop) past = now;
      }
    });
  }
}

void ParallelLoops::on_scope(const ScopeChange& change) {
  if (change.boundary == Boundary::kReuse && change.site.agent.unit >= 0)
    nest_of(change.site.agent).pasts.erase(&change.buffer);
}

void ParallelLoops::report(const Access& access, Interval bytes, const Past& past, AccessKind kind,
                           const Loop& loop) {
  const Agent& agent = access.site.agent;
  const Buffer& buffer = *access.view.buffer;
  run_.findings.report({past.op, access.site.op, loop.op}, [&] {
    ElementSet elements(buffer);
    elements.add(bytes);
    const bool was_innermost = &loop - nest_of(agent).loops.data() + 1 == past.depth;
    return DependentIterations{
        .elements = elements.summary(run_.device_of(buffer)),
        .earlier = {run_.place({past.op, agent}), kind, past.via},
        .later = {run_.place(access.site), access.kind, access.via},
        .earlier_index = was_innermost ? std::optional(past.index) : std::nullopt,
        .later_index = loop.index,
        .is_doubtful =
            kind == AccessKind::kRead && !loop.op->results.empty() && !run_.options.strict,
        .loop = run_.place({loop.op, agent})};
  });
}

}  // namespace plsim::sim::sparsecore
