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

Timeline& GpuThread::tensor_timeline() {
  if (parent && agent.warp == 0) return parent->tensor_timeline();
  if (!tensor_timeline_) tensor_timeline_ = run.actors.new_timeline();
  return *tensor_timeline_;
}

Wait GpuThread::wait_without_buffer() const {
  return awaited_round ? awaited_round->barrier->wait() : Thread::wait_without_buffer();
}

void GpuThread::on_exit() {
  if (parent) {
    parent->timeline.share_tensor_view(timeline);
    parent->warps_done.brought[0].join(timeline.release());
    ++parent->warps_done.level;
    run.actors.changed(parent->warps_done);
    return;
  }
  block.exited.join(timeline.release());
  if (--block.running > 0) return;
  block.register_requests.check(run, std::ssize(block.warpgroups));
  Cluster& cluster = block.cluster;
  const bool is_last = --cluster.running == 0;
  const bool meets = cluster.engine.kernel.cluster_meets_at_exit;
  const auto ends_now = [&](const Block& each) { return meets ? is_last : &each == &block; };
  for (const Block& each : cluster.blocks) {
    if (ends_now(each)) timeline.acquire(each.exited);
  }
  for (const Block& each : cluster.blocks) {
    Site exit{&run.program.kernel, agent};
    exit.agent.unit = each.number;
    for (const auto& buffer : each.buffers) {
      if (buffer && ends_now(each))
        run.memory.hand_over(exit, timeline, *buffer, Boundary::kUnitExit);
    }
  }
  if (is_last) cluster.engine.retire(cluster);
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
