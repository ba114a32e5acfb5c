#include "sim/sparsecore/engine.h"

#include <fmt/format.h>

namespace plsim::sim::sparsecore {

Subcore::Subcore(Run& run, const Agent& agent, const Kernel& kernel, const Body& body,
                 SparseCore& core)
    : TpuThread(run, agent),
      kernel(kernel),
      body(body),
      unit(Unit::numbered(run.program.chip, agent.unit)),
      core(core) {
  pushes_landed.id = ~id;
}

Wait Subcore::wait_without_buffer() const {
  if (gate() == &pushes_landed) return {Wait::On::kPushes};
  return {
      .on = Wait::On::kSubcoreBarrier, .held = core.arrivals, .expected_arrivals = core.subcores};
}

void Subcore::on_exit() {
  if (pushes.empty() || !run.options.check) return;
  const Push& push = pushes.back();
  run.findings.report({push.start.op}, [&] {
    return UnfencedPush{push.target->name, run.place(push.start)};
  });
}

SparseCoreEngine::SparseCoreEngine(Run& run, const Kernel& kernel, uint8_t part)
    : run_(run),
      kernel_(kernel),
      chip_(run.program.chip),
      part_(part),
      used_(run.devices.size() * tpu::unit_count(chip_)),
      cores_(run.devices.size() * chip_.sparse.cores) {
  for (size_t i = 0; i < cores_.size(); ++i) {
    cores_[i].subcores = kernel.vector_subcores();
    cores_[i].barrier.id = ~mix(mix(part, i), 0);
    cores_[i].counters.id = ~mix(mix(part, i), 1);
  }
  if (!run.options.check || !kernel.has_parallel_loops) return;
  auto observer = std::make_unique<ParallelLoops>(run);
  loops_ = observer.get();
  run.attach(std::move(observer));
}

void SparseCoreEngine::start() {
  for (int device = 0; device < std::ssize(run_.devices); ++device) {
    for (int unit = 0; unit < tpu::unit_count(chip_); ++unit) resume_semaphores(device, unit);
    for (const Body& body : kernel_.bodies) {
      for (int i = 0; i < body.cores * body.subcores; ++i)
        start_subcore(device, body, {body.kind, i / body.subcores, i % body.subcores});
    }
  }
  if (run_.entry() == Entry::kBarrier || run_.devices.size() == 1) return;
  for (const Subcore& subcore : subcores_) {
    for (const Allocation& allocation : run_.program.allocations) {
      if (allocation.owner == Allocation::Owner::kUnit && allocation.part == part_ &&
          !allocation.outlives_launch)
        unit_buffer(allocation, subcore.agent.device, subcore.agent.unit);
    }
  }
  for (const auto& buffer : buffers_) {
    if (!buffer->allocation.outlives_launch)
      run_.memory.hand_over_at(Boundary::kLaunchEntry, *buffer);
  }
}

void SparseCoreEngine::start_subcore(int device, const Body& body, const Unit& unit) {
  Subcore& subcore = subcores_.emplace_back(
      run_, Agent{.device = device, .unit = unit.number(chip_), .part = part_}, kernel_, body,
      cores_[device * chip_.sparse.cores + unit.core]);
  subcore.loops = loops_;
  subcore.start(body.entry);
}

void SparseCoreEngine::resume_semaphores(int device, int unit) {
  const auto resume = [&](Semaphore& semaphore, LastingKey key) {
    run_.lasting.add(semaphore, key, run_.devices[device].state.barriers.of({key.id, key.index}));
    lasting_.emplace_back(&semaphore, key);
  };
  const bool is_subcore = tpu::is_subcore(chip_, unit);
  if (kernel_.uses_barrier && (is_subcore || !kernel_.barrier->counterpart)) {
    resume(unit_buffer(*kernel_.barrier, device, unit).semaphores[0],
           {run_.program.kernel.int_or("plsim.collective_id", 0), unit});
  }
  for (const Allocation* own : kernel_.passed_semaphores) {
    if (!is_subcore || holder(*own, unit) != unit) continue;
    const std::vector<int32_t>& handles = run_.buffers.at(*own->counterpart, device, -1).handles;
    for (Semaphore& semaphore : unit_buffer(*own, device, unit).semaphores) {
      const int32_t handle = handles[semaphore.cell];
      if (handle != 0) resume(semaphore, LastingKey::of_handle(handle, unit));
    }
  }
}

void SparseCoreEngine::finish() {
  for (const auto& [semaphore, key] : lasting_)
    run_.devices[semaphore->buffer->device].state.barriers.set({key.id, key.index},
                                                               semaphore->level);
  for (const auto& buffer : buffers_) {
    if (!buffer->allocation.outlives_launch)
      run_.memory.hand_over_at(Boundary::kLaunchExit, *buffer);
  }
}

int SparseCoreEngine::holder(const Allocation& allocation, int unit) const {
  if (!tpu::is_subcore(chip_, unit)) return unit;
  Unit holder = Unit::numbered(chip_, unit);
  const CoreKind home = allocation.space == ir::MemorySpace::kSharedVmem
                            ? CoreKind::kScalar
                            : tpu::stated_home(allocation.type).value_or(holder.kind);
  if (home == CoreKind::kTensor) holder.core = 0;
  holder.kind = home;
  return holder.number(chip_);
}

Buffer& SparseCoreEngine::unit_buffer(const Allocation& allocation, int device, int unit) {
  std::vector<Buffer*>& used = used_[device * tpu::unit_count(chip_) + unit];
  used.resize(run_.program.allocations.size());
  Buffer*& buffer = used[allocation.index];
  if (buffer) return *buffer;
  const int owner = holder(allocation, unit);
  buffer = owner != unit ? &unit_buffer(allocation, device, owner)
                         : buffers_.emplace_back(run_.buffers.make(allocation, device, unit)).get();
  return *buffer;
}

std::string SparseCoreEngine::describe(const Agent& agent) const {
  if (!tpu::is_subcore(chip_, agent.unit)) return "";
  const Unit unit = Unit::numbered(chip_, agent.unit);
  return unit.kind == CoreKind::kScalar
             ? fmt::format("SparseCore {}, scalar subcore", unit.core)
             : fmt::format("SparseCore {}, subcore {}", unit.core, unit.subcore);
}

void SparseCoreEngine::explain(Race& race) const {
  const Agent &first = race.earlier.place.agent, &second = race.later.place.agent;
  if (first.device != second.device || first.unit == second.unit ||
      !tpu::is_subcore(chip_, first.unit) || !tpu::is_subcore(chip_, second.unit))
    return;
  const Unit a = Unit::numbered(chip_, first.unit), b = Unit::numbered(chip_, second.unit);
  race.is_within_sparse_core = a.core == b.core && a.kind == b.kind;
  race.is_across_sparse_cores = !race.is_within_sparse_core;
}

void SparseCoreEngine::explain(Deadlock& deadlock) const {
  const auto has_deserted = [](const Subcore& subcore) {
    return subcore.unit.kind == CoreKind::kVector && !subcore.is_running() &&
           subcore.core.arrivals > 0;
  };
  const auto found = std::ranges::find_if(subcores_, has_deserted);
  if (found != subcores_.end())
    deadlock.deserter = run_.place({found->body.function, found->agent});
}

}  // namespace plsim::sim::sparsecore
