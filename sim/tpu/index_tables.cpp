#include <set>

#include "sim/tpu/checkers.h"

namespace plsim::sim::tpu {
namespace {

// Finds the prefetched scalars that the body writes, and that an index map reads for a later step.
class TableChecker final : public Observer {
 public:
  TableChecker(Run& run, std::set<const Allocation*> tables)
      : run_(run), tables_(std::move(tables)) {}

  void on_access(const Access& access) override {
    const Buffer& buffer = *access.view.buffer;
    const bool is_write = access.kind != AccessKind::kRead;
    if (!tables_.contains(&buffer.allocation) || !(is_write || is_in_index_map(*access.site.op)))
      return;
    Table& table = seen_[buffer.serial];
    const auto report = [&](int64_t byte, const Site& write, const Site& read) {
      run_.findings.report({write.op, read.op}, [&] {
        const int64_t cell = byte / ir::storage_bytes(buffer.allocation.type.element);
        return RewrittenTable{buffer.allocation.cell(cell), run_.place(write),
                              run_.place({read.op, {.device = buffer.device}})};
      });
    };
    const int64_t step = access.site.agent.step;
    // The maps for a step run just before the body of the one before it, when the core's step is
    // still the one before that. Before the first body, they run for two steps.
    if (!is_write && step != table.mapped_at) table.next_reads.clear();
    if (!is_write) table.mapped_at = step;
    for (const Interval bytes : access.footprint.intervals()) {
      for (int64_t byte = bytes.begin; byte < bytes.end; ++byte) {
        (is_write ? table.writes : table.next_reads)[byte] = access.site;
        const auto write = table.writes.find(byte), read = table.next_reads.find(byte);
        if (write != table.writes.end() && read != table.next_reads.end())
          return report(byte, write->second, read->second);
      }
    }
  }

 private:
  struct Table {
    std::map<int64_t, Site> writes, next_reads;  // by byte
    int64_t mapped_at = -1;
  };

  bool is_in_index_map(const ir::Operation& op) const {
    const ir::Operation* function = &op;
    while (function->code != ir::OpCode::func_func) function = function->parent;
    return function != &run_.program.kernel;
  }

  Run& run_;
  const std::set<const Allocation*> tables_;
  std::map<size_t, Table> seen_;  // by the buffer's serial number
};

}  // namespace

std::unique_ptr<Observer> table_checker(Run& run, const Kernel& kernel) {
  std::set<const Allocation*> tables;
  for (size_t i = 0; i < kernel.prefetched && !kernel.windows.empty(); ++i) {
    const Parameter& table = kernel.parameters[i];
    if (table.allocation && table.allocation->is_written) tables.insert(table.allocation);
  }
  return tables.empty() ? nullptr : std::make_unique<TableChecker>(run, std::move(tables));
}

}  // namespace plsim::sim::tpu
