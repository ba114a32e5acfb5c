#include "sim/tpu/engine.h"

#include <fmt/ranges.h>

#include "sim/exec/undefined_values.h"
#include "sim/tpu/checkers.h"

namespace plsim::sim::tpu {
namespace {

// The dimension that the cores share out, if any: one that divides evenly is preferred.
std::optional<size_t> split_dimension(const Kernel& kernel, const ir::Shape& grid, int cores) {
  std::optional<size_t> uneven;
  for (size_t d = 0; d < grid.size(); ++d) {
    if (kernel.semantics[d] == Semantics::kCoreParallel) return d;
  }
  for (size_t d = 0; d < grid.size() && cores > 1; ++d) {
    if (kernel.semantics[d] != Semantics::kParallel || grid[d] < 2) continue;
    if (grid[d] % cores == 0) return d;
    if (!uneven) uneven = d;
  }
  return uneven;
}

}  // namespace

Core::Core(Run& run, const Agent& agent, const Kernel& kernel, const ir::Shape& grid)
    : TpuThread(run, agent),
      grid(grid),
      begin(grid.size()),
      end(grid),
      windows(kernel.windows.size()) {}

void Core::keep_to(size_t dimension, int64_t part, int64_t parts) {
  const auto start_of = [&](int64_t index) {
    return (grid[dimension] * index + parts - 1) / parts;
  };
  begin[dimension] = std::max(begin[dimension], start_of(part));
  end[dimension] = std::min(end[dimension], start_of(part + 1));
}

void Core::advance_grid() {
  current = next;
  has_current = has_next;
  for (size_t d = next.size(); has_next && d-- > 0; next[d] = begin[d]) {
    if (++next[d] < end[d]) return;
  }
  has_next = false;
}

TpuEngine& Core::engine() const { return static_cast<TpuEngine&>(*run.engines[agent.part]); }

uint64_t Core::digest(const View& from, const View& to) const {
  const bool is_shared =
      to.buffer->unit < 0 && to.buffer->device == agent.device && engine().splits_grid();
  return is_shared ? run.memory.digest(from, to) : 0;
}

TpuEngine::TpuEngine(Run& run, const Kernel& kernel, uint8_t part)
    : run_(run),
      kernel_(kernel),
      part_(part),
      buffers_(run.devices.size() * run.program.chip.cores * run.program.allocations.size()) {
  for (const Device& device : run.devices) grids_.push_back(read_grid(device));
  if (!run.options.check) return;
  auto observer = std::make_unique<BlockVisits>(run);
  visits = observer.get();
  run.attach(std::move(observer));
  for (const auto make : {alias_checker, table_checker, annotation_checker}) {
    if (auto checker = make(run, kernel)) run.attach(std::move(checker));
  }
}

ir::Shape TpuEngine::read_grid(const Device& device) const {
  ir::Shape grid = kernel_.grid;
  size_t next_input = 0;
  double steps = 1;
  for (int64_t& size : grid) {
    if (size == ir::kDynamic) {
      const Buffer& input = *device.buffers[next_input++];
      size = load_integer(input.data, input.allocation.type.element);
    }
    size = std::max<int64_t>(size, 0);
    steps *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (steps > static_cast<double>(ir::kMaxElements))
    refuse(run_.program.kernel, "a grid of more than 2^40 steps");
  return grid;
}

void TpuEngine::start() {
  for (size_t device = 0; device < run_.devices.size(); ++device) {
    check_grid_sizes(static_cast<int>(device));
    for (int core = 0; core < run_.program.chip.cores; ++core)
      prepare_memory(static_cast<int>(device), core);
    start_cores(static_cast<int>(device));
  }
}

void TpuEngine::check_grid_sizes(int device) {
  const Site site{&run_.program.kernel, {.device = device, .part = part_}};
  for (int64_t i = 0; i < std::ranges::count(kernel_.grid, ir::kDynamic); ++i) {
    const Buffer& size = *run_.devices[device].buffers[i];
    if (size.undefined.empty()) continue;
    const Origin origin = run_.memory.origins.trace({kPassedIn, &size.allocation, site, 0});
    report_undefined_decision(run_, site, origin, "the size of the grid");
  }
}

void TpuEngine::prepare_memory(int device, int core) {
  for (const Parameter& parameter : kernel_.parameters) {
    if (!parameter.initial) continue;
    Buffer& copy = unit_buffer(*parameter.allocation, device, core);
    const Buffer& input = run_.buffers.at(*parameter.initial, device, -1);
    input.load_all();
    std::copy_n(input.data, copy.size, copy.data);
    copy.undefined = input.undefined;
  }
  if (kernel_.uses_barrier) {
    run_.lasting.add(unit_buffer(*kernel_.barrier, device, core).semaphores[0],
                     {kernel_.collective_id, core},
                     run_.devices[device].state.barriers.of({kernel_.collective_id, core}));
  }
  if (run_.entry() == Entry::kBarrier || run_.devices.size() == 1) return;
  for (const Allocation& allocation : run_.program.allocations) {
    const bool is_own = allocation.owner == Allocation::Owner::kUnit && allocation.part == part_;
    if (is_own && !allocation.outlives_launch)
      run_.memory.hand_over_at(Boundary::kLaunchEntry, unit_buffer(allocation, device, core));
  }
}

void TpuEngine::start_cores(int device) {
  const ir::Shape& grid = grids_[device];
  const std::optional<size_t> split = split_dimension(kernel_, grid, run_.program.chip.cores);
  const bool by_index = split && kernel_.semantics[*split] == Semantics::kCoreParallel;
  const int64_t count = by_index ? grid[*split] : split ? run_.program.chip.cores : 1;
  if (count > run_.program.chip.cores) {
    throw BadInput(fmt::format("the kernel's mesh has {} cores, and a device of {} has {}", count,
                               run_.program.chip.name, run_.program.chip.cores));
  }
  const size_t first =
      by_index || kernel_.names_cores ? 0 : run_.actors.choose(Choice::kCoreOrder, count);
  for (int unit = 0; unit < count; ++unit) {
    Core& core = *cores_.emplace_back(std::make_unique<Core>(
        run_, Agent{.device = device, .unit = unit, .part = part_}, kernel_, grid));
    if (split) core.keep_to(*split, (unit + static_cast<int64_t>(first)) % count, count);
    const auto outermost = std::ranges::find_if(grid, [](int64_t size) { return size > 1; });
    if (const Share* share = run_.share) {
      if (outermost == grid.end()) throw Halt();
      core.keep_to(outermost - grid.begin(), share->index, share->all.count);
    }
    core.next = core.begin;
    core.has_next = std::ranges::equal(core.begin, core.end, std::less());
    if (run_.share && !core.has_next) continue;
    if (run_.share) run_.share->seams.push_back({.core = unit, .ops = kernel_.pipeline_ops});
    core.start();
  }
}

void TpuEngine::finish() {
  for (const auto& buffer : buffers_) {
    if (!buffer) continue;
    if (&buffer->allocation == kernel_.barrier) {
      run_.devices[buffer->device].state.barriers.set({kernel_.collective_id, buffer->unit},
                                                      buffer->semaphores[0].level);
    } else {
      run_.memory.hand_over_at(Boundary::kLaunchExit, *buffer);
    }
  }
}

Buffer& TpuEngine::unit_buffer(const Allocation& allocation, int device, int unit) {
  if (is_subcore(run_.program.chip, unit))
    throw Unsupported(
        fmt::format("`{}` is a TensorCore's, and no subcore has it", allocation.name));
  const size_t core = device * run_.program.chip.cores + unit;
  std::unique_ptr<Buffer>& buffer =
      buffers_[core * run_.program.allocations.size() + allocation.index];
  if (!buffer) buffer = run_.buffers.make(allocation, device, unit);
  return *buffer;
}

ir::Shape TpuEngine::grid_index(const Agent& agent) const {
  const ir::Shape& grid = grids_[agent.device];
  ir::Shape step;
  int64_t rest = agent.step;
  for (size_t d = grid.size(); agent.step >= 0 && d-- > 0; rest /= grid[d]) {
    if (kernel_.semantics[d] != Semantics::kCoreParallel) step.insert(step.begin(), rest % grid[d]);
  }
  return step;
}

std::string TpuEngine::describe(const Agent& agent) const {
  std::vector<std::string> parts;
  if (agent.unit >= 0 && splits_grid()) parts.push_back(fmt::format("core {}", agent.unit));
  if (agent.unit >= 0 && parts.empty() && run_.program.parts.size() > 1)
    parts.emplace_back("TensorCore");
  const ir::Shape step = grid_index(agent);
  if (!step.empty()) parts.push_back(fmt::format("grid step ({})", fmt::join(step, ", ")));
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace plsim::sim::tpu
