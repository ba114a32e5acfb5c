#include "sim/gpu/block.h"

#include "sim/gpu/engine.h"

namespace plsim::sim::gpu {

GpuThread::GpuThread(Run& run, Block& block, const Agent& agent, GpuThread* parent)
    : Thread(run, mix(mix(agent.device, agent.unit), mix(agent.warpgroup, agent.warp)), agent),
      block(block),
      parent(parent) {
  // Ids of transfers count up from 0, so these count down.
  stores_.id = mix(id, -1);
  wgmmas.id = mix(id, -2);
  warps_done.id = mix(id, -3);
}

std::shared_ptr<Cluster> GpuThread::hold_cluster() const {
  return block.cluster.shared_from_this();
}

void GpuThread::on_exit() {
  if (parent) {
    parent->warps_done.brought[0].join(timeline.release());
    ++parent->warps_done.level;
    run.actors.changed(parent->warps_done);
    return;
  }
  block.exited.join(timeline.release());
  if (--block.running > 0) return;
  block.register_requests.check(run, std::ssize(block.warpgroups));
  timeline.acquire(block.exited);
  const Site exit{&run.program.kernel, agent};
  for (const auto& buffer : block.buffers) {
    if (buffer) run.memory.hand_over(exit, timeline, *buffer, Boundary::kUnitExit);
  }
  if (--block.cluster.running == 0) block.cluster.engine.retire(block.cluster);
}

Cluster::~Cluster() {
  const auto destroy = [&](const std::vector<std::unique_ptr<Buffer>>& buffers) {
    for (const auto& buffer : buffers) {
      if (buffer) run.buffers.retire(*buffer);
    }
  };
  for (const Block& block : blocks) {
    destroy(block.buffers);
    for (const auto& warpgroup : block.warpgroups) destroy(warpgroup->registers);
  }
}

}  // namespace plsim::sim::gpu
