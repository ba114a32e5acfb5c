#include <algorithm>
#include <map>

#include "sim/checks/checkers.h"

namespace plsim::sim {
namespace {

constexpr size_t kMaxListed = 5;

std::vector<MemoryExceeded::Use> largest_uses(const MemoryDemand& demand) {
  std::map<std::string, MemoryExceeded::Use> by_name;
  for (const MemoryDemand::Part& part : demand.parts) {
    MemoryExceeded::Use& use = by_name[part.allocation->name];
    use = {part.allocation->name, use.bytes + part.padded_bytes, use.buffers + 1};
  }
  std::vector<MemoryExceeded::Use> uses;
  uses.reserve(by_name.size());
  for (const auto& entry : by_name) uses.push_back(entry.second);
  std::ranges::stable_sort(uses, std::greater(), &MemoryExceeded::Use::bytes);
  uses.resize(std::min(uses.size(), kMaxListed));
  return uses;
}

}  // namespace

void check_capacity(Run& run) {
  using enum MemoryExceeded::Bound;
  for (const MemoryDemand& demand : run.program.memory_demands) {
    if (demand.is_strict_only && !run.options.strict) continue;
    int64_t needed = 0;
    for (const MemoryDemand::Part& part : demand.parts) needed += part.padded_bytes;
    if (needed <= std::min(demand.limit, demand.capacity)) continue;
    const bool fits_chip = needed <= demand.capacity;
    run.findings.report({&demand}, [&] {
      return MemoryExceeded{.memory = demand.memory,
                            .chip = run.program.chip.name,
                            .bound = !fits_chip               ? kChip
                                     : demand.limit_is_stated ? kStatedLimit
                                                              : kDefaultLimit,
                            .needed = needed,
                            .allowed = fits_chip ? demand.limit : demand.capacity,
                            .largest = largest_uses(demand),
                            .kernel = {.lines = run.program.kernel.source_lines()},
                            .is_padded = demand.is_padded};
    });
  }
}

}  // namespace plsim::sim
