#include "sim/gpu/kernel.h"

#include <fmt/ranges.h>

#include "ir/verifier_rules.h"
#include "sim/gpu/engine.h"
#include "sim/gpu/ops.h"

namespace plsim::sim::gpu {
namespace {

// From the CUDA programming guide, for compute capabilities 9.0 and 10.0.
constexpr int64_t kMaxBlocksPerSm = 32;
constexpr int64_t kMaxWarpgroupsPerSm = 16;
constexpr int64_t kMaxWarpgroupsPerBlock = 8;
constexpr int64_t kMaxClusterSize = 16;
constexpr int64_t kReservedSmemPerBlock = 1024;
constexpr int64_t kTmemColumns = 512;

constexpr int64_t kMaxGridYOrZ = 65535;

// From PTX's rules for proxies. JAX's own kernels let TMA overwrite SMEM that they have read, and
// mix multimem with plain accesses, with no fence; so only strict mode makes those errors.
const FenceRule kFenceRules[] = {
    {.earlier = Proxy::kGeneric,
     .later = Proxy::kAsync,
     .space = ir::MemorySpace::kSmem,
     .warns_of_reads = true},
    {.earlier = Proxy::kGeneric, .later = Proxy::kAlias, .is_strict_only = true},
    {.earlier = Proxy::kAlias, .later = Proxy::kGeneric, .is_strict_only = true},
};

ir::Shape read_extent(const ir::Operation& function, std::string_view name, int64_t limit) {
  const ir::Attribute* attribute = function.find(name);
  ir::Shape shape = attribute ? attribute->as_ints() : ir::Shape();
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 1 || size > limit / count) {
      throw BadInput(fmt::format("a {} must have between 1 and {} blocks",
                                 name.substr(name.find('.') + 1), limit));
    }
    count *= size;
  }
  return shape;
}

// JAX makes the last dimension CUDA's x and the one before it y, and folds the others into z.
void check_grid_limits(const ir::Shape& grid, const ir::Shape& cluster) {
  std::array<int64_t, 3> blocks = {1, 1, 1};
  for (const ir::Shape* shape : {&grid, &cluster}) {
    for (size_t d = 0; d < shape->size(); ++d)
      blocks[std::min<size_t>(shape->size() - 1 - d, 2)] *= (*shape)[d];
  }
  if (const int64_t most = std::max(blocks[1], blocks[2]); most > kMaxGridYOrZ) {
    throw BadInput(fmt::format(
        "CUDA cannot launch the grid ({}): gridDim.{} would be {}, and it ends at {}; only the "
        "last dimension of a grid may be larger",
        fmt::join(grid, ", "), most == blocks[1] ? 'y' : 'z', most, kMaxGridYOrZ));
  }
}

}  // namespace

Kernel::Kernel(Program& program)
    : grid(read_extent(program.kernel, "plsim.grid", INT32_MAX / kMaxClusterSize)),
      cluster(read_extent(program.kernel, "plsim.cluster", kMaxClusterSize)),
      collective_id(program.kernel.int_or("plsim.collective_id", 0)),
      cluster_meets_at_exit(program.kernel.int_or("plsim.collective_tmem", 0) != 0) {
  ir::walk(program.kernel, [&](const ir::Operation& op) {
    cancels_clusters |= op.code == ir::OpCode::plsim_try_cluster_cancel;
  });
  check_grid_limits(grid, cluster);
  const int64_t threads = program.kernel.int_or("plsim.warpgroups", 1);
  ir::require(threads >= 1 && threads <= kMaxWarpgroupsPerBlock, "a block has 1 to 8 warpgroups");
  warpgroups = static_cast<int>(threads);
  const int64_t smem = program.kernel.int_or("plsim.smem_bytes", 0);
  ir::require(smem >= 0 && smem <= program.chip.smem_bytes,
              "the block needs more SMEM than the chip has");
  const int64_t columns = program.kernel.int_or("plsim.tmem_columns", 1);
  ir::require(columns >= 1 && columns <= kTmemColumns, "a block has up to 512 columns of TMEM");
  // Registers are unknown until ptxas has run, so this is the most that could be resident.
  const int64_t per_sm = std::min(
      {kMaxBlocksPerSm, kMaxWarpgroupsPerSm / warpgroups, kTmemColumns / columns,
       (program.chip.smem_bytes + kReservedSmemPerBlock) / (smem + kReservedSmemPerBlock)});
  resident_clusters = program.chip.cores * per_sm / cluster_size();

  const auto& arguments = program.kernel.regions[0].arguments;
  ir::require(arguments.size() == program.arrays.size(),
              "the kernel's parameters must be its inputs and outputs");
  for (size_t i = 0; i < arguments.size(); ++i) {
    Allocation& array = *program.arrays[i];
    const ir::Type& type = arguments[i]->type;
    ir::require(
        type.is_memref() && type.shape == array.type.shape && type.element == array.type.element,
        "a parameter must have its array's type");
    const bool is_alias = i != array.index && array.index < program.signature.inputs.size();
    if (!arguments[i]->location.name.empty() && !is_alias) array.name = arguments[i]->location.name;
    array.is_written |= may_write(program.kernel, *arguments[i]);
  }
}

ir::Shape Kernel::grid_index(int block) const { return ir::unravel(block / cluster_size(), grid); }
ir::Shape Kernel::cluster_index(int block) const {
  return ir::unravel(block % cluster_size(), cluster);
}

std::vector<int> Kernel::blocks_along(int block, const ir::Shape& axes) const {
  const auto others = [&](int number) {
    ir::Shape index = cluster_index(number);
    for (int64_t axis : axes) index[axis] = 0;
    return index;
  };
  std::vector<int> blocks;
  const int first = block - static_cast<int>(block % cluster_size());
  for (int peer = first; peer < first + cluster_size(); ++peer) {
    if (others(peer) == others(block)) blocks.push_back(peer);
  }
  return blocks;
}

ir::Shape cluster_axes(const Kernel& kernel, const ir::Attribute& list) {
  ir::Shape axes = list.as_ints();
  for (int64_t axis : axes)
    ir::require(static_cast<size_t>(axis) < kernel.cluster.size(), "the cluster has no such axis");
  return axes;
}

void require_blackwell(const Binder& b) {
  if (!b.chip().numerics.has_tcgen05)
    throw BadInput(fmt::format("it needs Blackwell, and the chip is {}", b.chip().name));
}

void compile(Program& program) {
  WarpgroupBinder binder(program);
  Binder::Slots arguments;
  for (const auto& argument : program.kernel.regions[0].arguments)
    arguments.push_back(binder.temporary(argument->type));
  binder.emit([arguments](Thread& t) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      t.ref(arguments[i]) = View(t.run.buffers.at(*t.run.program.arrays[i], t.agent.device, -1));
    }
  });
  binder.region(program.kernel.regions[0], arguments);
  binder.emit([](Thread&) { return Flow::kDone; });
  program.fence_rules.assign(std::begin(kFenceRules), std::end(kFenceRules));
  binder.part().make_engine = [kernel = binder.kernel, part = binder.part_index](Run& run) {
    return std::make_unique<GpuEngine>(run, *kernel, part);
  };
}

}  // namespace plsim::sim::gpu
