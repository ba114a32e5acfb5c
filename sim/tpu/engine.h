#pragma once

#include <map>
#include <optional>

#include "semantics/prng.h"
#include "sim/exec/run.h"
#include "sim/tpu/block_visits.h"
#include "sim/tpu/kernel.h"
#include "sim/tpu/units.h"

namespace plsim::sim::tpu {

class TpuEngine;

// Where one window stands in the pipeline.
struct WindowState {
  ir::Shape index, next_index;
  size_t slot = 0;     // the buffer that the current step uses
  bool is_new = true;  // the current step is the first on this block
  bool in_flight[2] = {false, false};
  Share::Seam* seam = nullptr;
  // The core's own, which it looks up once.
  Buffer *array = nullptr, *semaphores = nullptr, *buffers[2] = {};
};

// A TensorCore, which walks a box of the grid in row-major order.
class Core final : public TpuThread {
 public:
  Core(Run& run, const Agent& agent, const Kernel& kernel, const ir::Shape& grid);

  // Narrows its box to one of the equal parts of a dimension.
  void keep_to(size_t dimension, int64_t part, int64_t parts);
  // Moves `next` on, and `current` to where that was.
  void advance_grid();
  TpuEngine& engine() const;
  // Of a copy to an array that the device's other core may write back too; else 0.
  uint64_t digest(const View& from, const View& to) const;

  const ir::Shape& grid;
  ir::Shape begin, end;
  ir::Shape current, next;
  bool has_current = false;
  bool has_next = false;
  std::vector<WindowState> windows;
  std::optional<semantics::Prng> prng;
  bool is_seeded = false;

 private:
  void on_exit() override {}
};

class TpuEngine final : public Engine {
 public:
  TpuEngine(Run& run, const Kernel& kernel, uint8_t part);

  void start() override;
  void finish() override;
  Buffer& unit_buffer(const Allocation& allocation, int device, int unit) override;
  std::string describe(const Agent& agent) const override;
  ir::Shape grid_index(const Agent& agent) const override;

  // Whether more than one core of a device has steps to run.
  bool splits_grid() const { return cores_.size() > run_.devices.size(); }

  BlockVisits* visits = nullptr;  // if checks are on

 private:
  ir::Shape read_grid(const Device& device) const;
  void check_grid_sizes(int device);
  void start_cores(int device);
  void prepare_memory(int device, int core);

  Run& run_;
  const Kernel& kernel_;
  const uint8_t part_;
  std::vector<ir::Shape> grids_;                  // by device
  std::vector<std::unique_ptr<Buffer>> buffers_;  // by device, core and allocation
  std::vector<std::unique_ptr<Core>> cores_;
};

}  // namespace plsim::sim::tpu
