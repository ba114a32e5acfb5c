#include "sim/tpu/memory_demand.h"

#include <map>

namespace plsim::sim::tpu {
namespace {

using Parts = std::vector<MemoryDemand::Part>;

int64_t total(const Parts& parts) {
  int64_t bytes = 0;
  for (const MemoryDemand::Part& part : parts) bytes += part.padded_bytes;
  return bytes;
}

const ir::Operation* scope_of(const ir::Operation* op) {
  while (op->code != ir::OpCode::tpu_region && op->code != ir::OpCode::func_func) op = op->parent;
  return op;
}

}  // namespace

Parts largest_nest(const Program& program, ir::MemorySpace space,
                   int64_t (*bytes_of)(const Allocation&)) {
  std::map<const ir::Operation*, Parts> by_scope;
  for (const Allocation& allocation : program.allocations) {
    if (allocation.type.space() == space && allocation.takes_room &&
        allocation.part + 1U == program.parts.size())
      by_scope[scope_of(allocation.op)].push_back({&allocation, bytes_of(allocation)});
  }
  Parts largest;
  for (const Allocation& allocation : program.allocations) {
    Parts live;
    for (const ir::Operation* op = scope_of(allocation.op); op; op = op->parent) {
      if (by_scope.contains(op))
        live.insert(live.begin(), by_scope[op].begin(), by_scope[op].end());
    }
    if (total(live) > total(largest)) largest = live;
  }
  return largest;
}

int64_t padded_bytes(const Allocation& allocation) {
  const ir::Type& type = allocation.type;
  const bool is_tiled = type.space() == ir::MemorySpace::kVmem;
  return ir::element_count(is_tiled ? allocation.padded_shape : type.shape) *
         ir::bit_width(type.element) / 8;
}

std::vector<MemoryDemand> memory_demands(const Program& program) {
  const semantics::Chip& chip = program.chip;
  const int64_t stated = program.kernel.int_or("plsim.vmem_limit", 0);
  return {{"VMEM", chip.vmem_bytes, stated > 0 ? stated : chip.default_vmem_limit, stated > 0,
           largest_nest(program, ir::MemorySpace::kVmem)},
          {"SMEM", chip.smem_bytes, chip.smem_bytes, false,
           largest_nest(program, ir::MemorySpace::kSmem)}};
}

}  // namespace plsim::sim::tpu
