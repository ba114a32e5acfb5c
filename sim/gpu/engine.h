#pragma once

#include <map>
#include <tuple>

#include "sim/gpu/block.h"
#include "sim/gpu/kernel.h"

namespace plsim::sim::gpu {

class GpuEngine final : public Engine {
 public:
  GpuEngine(Run& run, const Kernel& kernel, uint8_t part)
      : kernel(kernel), run_(run), part_(part) {}

  void start() override;
  void finish() override;
  Buffer& unit_buffer(const Allocation& allocation, int device, int unit) override;
  std::string describe(const Agent& agent) const override;
  ir::Shape grid_index(const Agent& agent) const override { return kernel.grid_index(agent.unit); }
  void explain(Deadlock& deadlock) const override;

  // Makes room for another cluster.
  void retire(Cluster& cluster);
  // The number of a cluster that has not started, and now never will; or none.
  std::optional<int64_t> cancel_cluster(int device);

  const Kernel& kernel;

 private:
  // Makes one device's clusters resident, one at each turn, while there is room.
  struct Dispatcher final : Actor {
    Dispatcher(GpuEngine& engine, int device, int64_t clusters)
        : Actor(mix(device, -1), false), engine(engine), device(device), waiting{0, clusters} {}
    void advance() override { engine.admit(*this); }

    GpuEngine& engine;
    int device;
    Interval waiting;
    std::map<int64_t, std::shared_ptr<Cluster>> resident;
  };

  void admit(Dispatcher& dispatcher);
  void update(Dispatcher& dispatcher);
  template <class Visit>
  void for_each_barrier_semaphore(Visit visit);

  Run& run_;
  const uint8_t part_;
  std::deque<Dispatcher> dispatchers_;
  std::shared_ptr<Cluster> retired_;  // until its last thread's turn is over
  // A peer can signal a block's semaphores before the block starts, or after it has ended.
  std::map<std::tuple<size_t, int, int>, std::unique_ptr<Buffer>> block_semaphores_;
};

}  // namespace plsim::sim::gpu
