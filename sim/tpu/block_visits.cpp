#include "sim/tpu/block_visits.h"

namespace plsim::sim::tpu {

void BlockVisits::open(const Site& site, const Buffer& array, const ir::Shape& index) {
  // Two cores on one block are a race instead.
  uint64_t block = mix(array.id, site.agent.unit);
  for (const int64_t position : index) block = mix(block, position);
  const auto visit = first_visits_.try_emplace(block, site.agent);
  if (visit.second) return;
  run_.findings.report({&array.allocation}, [&] {
    return BlockRevisit{array.allocation.name, index, run_.place({site.op, visit.first->second}),
                        run_.place(site)};
  });
}

void BlockVisits::change_through_alias(const Buffer& block, Interval bytes) {
  changed_through_alias_[block.serial].assign(bytes, true);
}

void BlockVisits::on_access(const Access& access) {
  const Buffer& block = *access.view.buffer;
  const auto changed = changed_through_alias_.find(block.serial);
  if (changed == changed_through_alias_.end()) return;
  const auto gather = [&] {
    return ReadThroughAlias{block.allocation.name, run_.place(access.site)};
  };
  for (const Interval bytes : access.footprint.intervals()) {
    if (access.kind == AccessKind::kWrite) changed->second.erase(bytes);
    changed->second.for_each(
        bytes, [&](Interval, bool) { run_.findings.report({access.site.op}, gather); });
  }
}

}  // namespace plsim::sim::tpu
