#pragma once

#include <deque>

#include "sim/sparsecore/kernel.h"
#include "sim/sparsecore/parallel_loops.h"

namespace plsim::sim::sparsecore {

// What the vector subcores of one SparseCore share.
struct SparseCore {
  int subcores = 0;  // of the mesh
  Gate barrier;      // its level is the number of rounds that have ended
  int arrivals = 0;
  Knowledge arriving, passed;  // in the open round, and in the last one
  Gate counters;               // changes with each fetch_and_add that adds something
};

class Subcore final : public tpu::TpuThread {
 public:
  Subcore(Run& run, const Agent& agent, const Kernel& kernel, const Body& body, SparseCore& core);

  Wait wait_without_buffer() const override;

  // A copy out of VMEM that no fence has ended.
  struct Push {
    Site start;
    const Allocation* target;
    CompletionPtr read, written;
  };

  const Kernel& kernel;
  const Body& body;
  const Unit unit;
  SparseCore& core;
  ParallelLoops* loops = nullptr;  // if they are checked
  int64_t barrier_rounds = 0;      // that it has arrived for
  // The copies into its VMEM that are in flight on each semaphore.
  std::unordered_map<const Semaphore*, std::deque<Transfer*>> pulls;
  std::vector<Push> pushes;
  int64_t pushes_started = 0;
  Gate pushes_landed;

 private:
  void on_exit() override;
};

inline Subcore& subcore_of(Thread& thread) { return static_cast<Subcore&>(thread); }

class SparseCoreEngine final : public Engine {
 public:
  SparseCoreEngine(Run& run, const Kernel& kernel, uint8_t part);

  void start() override;
  void finish() override;
  Buffer& unit_buffer(const Allocation& allocation, int device, int unit) override;
  int holder(const Allocation& allocation, int unit) const override;
  std::string describe(const Agent& agent) const override;
  ir::Shape grid_index(const Agent&) const override { return {}; }
  void explain(Race& race) const override;
  void explain(Deadlock& deadlock) const override;

 private:
  void start_subcore(int device, const Body& body, const Unit& unit);
  void resume_semaphores(int device, int unit);

  Run& run_;
  const Kernel& kernel_;
  const semantics::Chip& chip_;
  const uint8_t part_;
  ParallelLoops* loops_ = nullptr;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::vector<std::vector<Buffer*>> used_;  // by device and unit, then by allocation
  std::vector<std::pair<const Semaphore*, LastingKey>> lasting_;
  std::vector<SparseCore> cores_;  // by device and core
  std::deque<Subcore> subcores_;
};

}  // namespace plsim::sim::sparsecore
