#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "sim/gpu/commit_groups.h"
#include "sim/gpu/named_barriers.h"
#include "sim/gpu/registers.h"

namespace plsim::sim::gpu {

class GpuEngine;
struct Block;
struct Cluster;

inline constexpr int16_t kWarps = 4;
inline constexpr int64_t kLanesPerWarp = 32;

// A place where a fixed number of threads meet, again and again.
struct Meeting : Gate {
  // By the parity of the round: a fast thread can be one round ahead, but not two.
  std::array<Knowledge, 2> brought;
};

// A warpgroup, or one warp of it.
class GpuThread final : public Thread {
 public:
  GpuThread(Run& run, Block& block, const Agent& agent, GpuThread* parent);

  // Keeps the cluster's memory for as long as a transfer holds the result.
  std::shared_ptr<Cluster> hold_cluster() const;
  // A warpgroup's TMA stores are issued by its first lane, which is in its first warp.
  CommitGroups& store_groups() { return parent && agent.warp == 0 ? parent->stores_ : stores_; }
  // The same lane issues its tcgen05 MMAs and copies. These count as a thread of their own, whose
  // epochs a commit releases.
  Timeline& tensor_timeline();
  Wait wait_without_buffer() const override;

  Block& block;
  GpuThread* const parent;  // of a warp
  std::vector<std::unique_ptr<GpuThread>> warps;
  Meeting warps_done;
  std::vector<std::unique_ptr<Buffer>> registers;  // by allocation
  CommitGroups wgmmas;
  std::deque<Transfer*> tensor_queue;  // the tensor cores run one thread's wgmmas in order
  Knowledge last_release_fence;
  int64_t block_meetings = 0;
  std::array<CompletionPtr, 2> open_tmem_accesses;   // loads and stores that no wait has covered
  std::map<const Barrier*, int64_t> warps_arrived;   // of arrivals that some warps have yet to make
  std::optional<NamedBarrier::Round> awaited_round;  // of a named barrier
  Site failed_cancel;
  // Which of its warps have used an element since the last barrier in a body of inline_mgpu.
  struct WarpUses {
    uint8_t readers = 0, writers = 0;
    const ir::Operation* store = nullptr;
  };
  std::map<std::tuple<const Buffer*, int64_t, int64_t>, WarpUses> warp_uses;

 private:
  void on_exit() override;

  CommitGroups stores_;
  std::optional<Timeline> tensor_timeline_;
};

// Every thread of a GPU's engine is one.
inline GpuThread& self(Thread& thread) { return static_cast<GpuThread&>(thread); }

struct Block {
  Cluster& cluster;
  int number;
  std::vector<std::unique_ptr<Buffer>> buffers;  // by allocation
  std::vector<bool> in_use;                      // by allocation: it holds its memory
  std::vector<std::unique_ptr<GpuThread>> warpgroups;
  Meeting meeting;
  int64_t scopes_entered = 0;
  RegisterRequests register_requests;
  Knowledge exited;
  int running = 0;
  std::map<int64_t, NamedBarrier> named_barriers;
};

// Blocks that become resident together, and can reach each other's SMEM.
struct Cluster : std::enable_shared_from_this<Cluster> {
  Cluster(Run& run, GpuEngine& engine, int device) : run(run), engine(engine), device(device) {}
  ~Cluster();

  Run& run;
  GpuEngine& engine;
  int device;
  std::deque<Block> blocks;
  // tcgen05 ops land in the order of their issue, which is one that every pipeline allows.
  std::deque<Transfer*> tensor_queue;
  int running = 0;
};

}  // namespace plsim::sim::gpu
