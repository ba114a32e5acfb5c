#pragma once

#include <vector>

#include "sim/exec/program.h"

namespace plsim::sim::gpu {

// What the attributes of an imported GPU kernel say about its launch.
struct Kernel {
  explicit Kernel(Program& program);

  int64_t cluster_size() const { return ir::element_count(cluster); }
  // A block's number counts the blocks of one cluster before those of the next.
  ir::Shape grid_index(int block) const;
  ir::Shape cluster_index(int block) const;
  // The blocks of `block`'s cluster that differ from it only along `axes`, in order.
  std::vector<int> blocks_along(int block, const ir::Shape& axes) const;

  ir::Shape grid;  // of clusters
  ir::Shape cluster;
  int warpgroups = 1;
  int64_t resident_clusters = 0;  // the most that one device holds at once
  int64_t collective_id = 0;
  bool cluster_meets_at_exit = false;  // to free the tensor memory of its pairs
  bool cancels_clusters = false;
};

// Reads the kernel, binds its ops and gives the program its engine.
void compile(Program& program);

}  // namespace plsim::sim::gpu
