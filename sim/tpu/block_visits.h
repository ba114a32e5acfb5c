#pragma once

#include <unordered_map>

#include "sim/exec/run.h"

namespace plsim::sim::tpu {

// Checks how the grid's steps visit the blocks of outputs. The pipeline tells it.
class BlockVisits final : public Observer {
 public:
  explicit BlockVisits(Run& run) : run_(run) {}

  // A core begins a visit to a block that is not fetched.
  void open(const Site& site, const Buffer& array, const ir::Shape& index);
  // An input's block now holds what an earlier step wrote to the output that it is aliased to.
  void change_through_alias(const Buffer& block, Interval bytes);

  void on_access(const Access& access) override;

 private:
  Run& run_;
  std::unordered_map<uint64_t, Agent> first_visits_;
  std::unordered_map<size_t, IntervalMap<bool>> changed_through_alias_;  // by serial number
};

}  // namespace plsim::sim::tpu
