#include "sim/gpu/engine.h"

#include <fmt/ranges.h>

namespace plsim::sim::gpu {

template <class Visit>
void GpuEngine::for_each_barrier_semaphore(Visit visit) {
  for (const Allocation& allocation : run_.program.allocations) {
    if (!allocation.outlives_launch || allocation.op->code != ir::OpCode::plsim_alloc) continue;
    for (size_t device = 0; device < run_.devices.size(); ++device) {
      auto& counts = run_.devices[device].state.barriers;
      for (Semaphore& semaphore :
           run_.buffers.at(allocation, static_cast<int>(device), -1).semaphores) {
        visit(semaphore, counts, std::pair(kernel.collective_id, static_cast<int>(semaphore.cell)));
      }
    }
  }
}

void GpuEngine::start() {
  for_each_barrier_semaphore([&](Semaphore& semaphore, const auto& counts, auto key) {
    run_.lasting.add(semaphore, {key.first, key.second}, counts.of(key));
  });
  for (size_t device = 0; device < run_.devices.size(); ++device) {
    update(
        dispatchers_.emplace_back(*this, static_cast<int>(device), ir::element_count(kernel.grid)));
  }
}

void GpuEngine::finish() {
  for_each_barrier_semaphore(
      [](const Semaphore& semaphore, auto& counts, auto key) { counts.set(key, semaphore.level); });
}

void GpuEngine::update(Dispatcher& dispatcher) {
  if (ir::element_count(kernel.grid) > kernel.resident_clusters || kernel.cancels_clusters)
    run_.actors.touch(dispatcher.id);
  run_.actors.set_ready(dispatcher, dispatcher.waiting.begin < dispatcher.waiting.end &&
                                        std::ssize(dispatcher.resident) < kernel.resident_clusters);
}

void GpuEngine::admit(Dispatcher& dispatcher) {
  Interval& waiting = dispatcher.waiting;
  const bool all_fit =
      waiting.end - waiting.begin + std::ssize(dispatcher.resident) <= kernel.resident_clusters;
  const int64_t number =
      all_fit || run_.actors.choose(Choice::kNextBlock, 2) == 0 ? waiting.begin++ : --waiting.end;
  Cluster& cluster =
      *(dispatcher.resident[number] = std::make_shared<Cluster>(run_, *this, dispatcher.device));
  const size_t allocations = run_.program.allocations.size();
  for (; cluster.running < kernel.cluster_size(); ++cluster.running) {
    ++run_.tally.counters.grid_steps;
    Block& block = cluster.blocks.emplace_back(
        Block{cluster, static_cast<int>(number * kernel.cluster_size() + cluster.running)});
    block.buffers.resize(allocations);
    block.in_use.resize(allocations);
    block.meeting.id = mix(dispatcher.id, block.number);
    for (; block.running < kernel.warpgroups; ++block.running) {
      const Agent agent{.device = dispatcher.device,
                        .unit = block.number,
                        .warpgroup = static_cast<int16_t>(block.running),
                        .part = part_};
      GpuThread& thread =
          *block.warpgroups.emplace_back(std::make_unique<GpuThread>(run_, block, agent, nullptr));
      thread.registers.resize(allocations);
      thread.timeline.acquire(run_.devices[dispatcher.device].entry);
      thread.start();
    }
  }
  update(dispatcher);
}

void GpuEngine::retire(Cluster& cluster) {
  Dispatcher& dispatcher = dispatchers_[cluster.device];
  retired_ = cluster.shared_from_this();
  dispatcher.resident.erase(cluster.blocks[0].number / kernel.cluster_size());
  update(dispatcher);
}

std::optional<int64_t> GpuEngine::cancel_cluster(int device) {
  Dispatcher& dispatcher = dispatchers_[device];
  Interval& waiting = dispatcher.waiting;
  run_.actors.touch(dispatcher.id);
  const int64_t room = kernel.resident_clusters - std::ssize(dispatcher.resident);
  if (waiting.begin == waiting.end ||
      (waiting.end - waiting.begin <= room && run_.actors.choose(Choice::kEarlySteal, 2) == 0))
    return std::nullopt;
  // While there is room, the first in line are about to start.
  const bool takes_first = room == 0 && run_.actors.choose(Choice::kNextBlock, 2) == 0;
  const int64_t number = takes_first ? waiting.begin++ : --waiting.end;
  update(dispatcher);
  return number;
}

Buffer& GpuEngine::unit_buffer(const Allocation& allocation, int device, int unit) {
  std::unique_ptr<Buffer>* buffer = nullptr;
  if (ir::is_semaphore(allocation.type.element)) {
    buffer = &block_semaphores_[{allocation.index, device, unit}];
  } else {
    Cluster& cluster = *dispatchers_[device].resident.at(unit / kernel.cluster_size());
    buffer = &cluster.blocks[unit % kernel.cluster_size()].buffers[allocation.index];
  }
  if (!*buffer) *buffer = run_.buffers.make(allocation, device, unit);
  return **buffer;
}

std::string GpuEngine::describe(const Agent& agent) const {
  if (agent.unit < 0) return "";
  std::vector<std::string> parts;
  if (ir::element_count(kernel.grid) > 1) {
    parts.push_back(fmt::format("{} ({})", kernel.cluster_size() > 1 ? "cluster" : "block",
                                fmt::join(kernel.grid_index(agent.unit), ", ")));
  }
  if (kernel.cluster_size() > 1) {
    parts.push_back(fmt::format("block ({}) of the cluster",
                                fmt::join(kernel.cluster_index(agent.unit), ", ")));
  }
  if (kernel.warpgroups > 1) parts.push_back(fmt::format("warpgroup {}", agent.warpgroup));
  if (agent.warp >= 0) parts.push_back(fmt::format("warp {}", agent.warp));
  return fmt::to_string(fmt::join(parts, ", "));
}

void GpuEngine::explain(Deadlock& deadlock) const {
  int64_t waiting = 0;
  for (const Dispatcher& dispatcher : dispatchers_)
    waiting += dispatcher.waiting.end - dispatcher.waiting.begin;
  if (waiting == 0) return;
  deadlock.crowding = {run_.program.chip.name, waiting * kernel.cluster_size(),
                       kernel.resident_clusters * kernel.cluster_size()};
}

}  // namespace plsim::sim::gpu
