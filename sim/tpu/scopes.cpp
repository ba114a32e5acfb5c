#include "sim/tpu/scopes.h"

#include <fmt/format.h>

#include "ir/verifier_rules.h"
#include "sim/exec/run.h"
#include "sim/tpu/memory_demand.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {
namespace {

std::string name_of(const ir::Operation& allocation) {
  if (const ir::Attribute* name = allocation.find("plsim.name"))
    return std::string(name->as_text());
  return allocation.code == ir::OpCode::tpu_sem_alloc ? "scoped semaphore" : "scoped buffer";
}

}  // namespace

void Scopes::within(Binder& b, const std::function<void()>& bind_body) {
  std::vector<const Allocation*> outer = std::exchange(open_, {});
  bind_body();
  const std::vector<const Allocation*> own = std::exchange(open_, std::move(outer));
  if (own.empty()) return;
  b.emit([own](Thread& t) {
    for (const Allocation* allocation : own) {
      // The core's other subcores may still be within the scope.
      if (allocation->space == ir::MemorySpace::kSharedVmem) continue;
      Buffer& buffer = t.run.buffers.at(*allocation, t.agent);
      t.run.memory.hand_over(t.site(), t.timeline, buffer, Boundary::kReuse);
      if (buffer.data) buffer.forget(kNeverWritten);
    }
  });
}

Allocation& Scopes::allocate(Binder& b, const ir::Operation& op, size_t result, std::string name) {
  Allocation& allocation =
      b.program().allocate(std::move(name), op.result_type(result), Allocation::Owner::kUnit, &op);
  open_.push_back(&allocation);
  b.emit([&allocation, ref = b.result(result)](Thread& t) {
    t.ref(ref) = View(t.run.buffers.at(allocation, t.agent));
  });
  return allocation;
}

// pl.run_scoped: what is allocated inside starts undefined each time, and must be idle at the end.
void tpu_region(CoreBinder& b, const ir::Operation& op) {
  const Binder::Slots results = b.results();
  b.scopes.within(b, [&] {
    b.region(op.regions[0], {},
             [&](const Binder::Slots& values) { b.emit_moves(values, results); });
  });
}

void memref_alloca(CoreBinder& b, const ir::Operation& op) {
  b.scopes.allocate(b, op, 0, name_of(op));
}

void tpu_sem_alloc(CoreBinder& b, const ir::Operation& op) {
  b.scopes.allocate(b, op, 0, name_of(op));
}

// A RefUnion: a write to one group makes the others undefined.
void tpu_alloca_union(CoreBinder& b, const ir::Operation& op) {
  std::vector<std::pair<Allocation*, size_t>> members;  // each with its group
  std::vector<int64_t> bytes;                           // by group
  for (const int64_t size : op.at("group_sizes").as_ints()) {
    ir::require(size > 0 && static_cast<size_t>(size) <= op.results.size() - members.size(),
                "the groups must share out the results");
    const size_t group = bytes.size();
    bytes.push_back(0);
    for (int64_t i = 0; i < size; ++i) {
      const std::string name = fmt::format("{} (group {}, member {})", name_of(op), group, i);
      members.emplace_back(&b.scopes.allocate(b, op, members.size(), name), group);
      bytes.back() += padded_bytes(*members.back().first);
    }
  }
  ir::require(members.size() == op.results.size(), "the groups must share out the results");
  const size_t largest = std::ranges::max_element(bytes) - bytes.begin();
  for (const auto& [member, group] : members) {
    member->takes_room = group == largest;
    for (const auto& [other, other_group] : members) {
      if (other_group != group) member->overlays.push_back(other);
    }
  }
}

}  // namespace plsim::sim::tpu
