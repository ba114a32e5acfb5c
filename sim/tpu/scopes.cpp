#include <fmt/format.h>

#include "ir/verifier_rules.h"
#include "sim/exec/run.h"
#include "sim/tpu/memory_demand.h"
#include "sim/tpu/op_sets.h"

namespace plsim::sim::tpu {
namespace {

std::string name_of(const ir::Operation& allocation) {
  if (const ir::Attribute* name = allocation.find("plsim.name"))
    return std::string(name->as_text());
  return allocation.code == ir::OpCode::kSemAlloc ? "scoped semaphore" : "scoped buffer";
}

}  // namespace

void Scopes::within(Binder& b, const std::function<void()>& bind_body) {
  std::vector<const Allocation*> outer = std::exchange(open_, {});
  bind_body();
  const std::vector<const Allocation*> own = std::exchange(open_, std::move(outer));
  if (own.empty()) return;
  b.emit([own](Thread& t) {
    for (const Allocation* allocation : own) {
      Buffer& buffer = t.run.buffer(*allocation, t.agent.device, t.agent.unit);
      if (!buffer.data) {
        t.run.notify(&Observer::on_scope_end, t.site(), buffer, Via::kReuse);
        continue;
      }
      t.run.memory.hand_over(t.site(), t.timeline, buffer, Via::kReuse);
      buffer.forget(kNeverWritten);
    }
  });
}

bool Scopes::bind(Binder& b, const ir::Operation& op) {
  if (op.code == ir::OpCode::kRegion) {
    Binder::Slots results;
    for (size_t i = 0; i < op.results.size(); ++i) results.push_back(b.result(i));
    within(b, [&] {
      b.region(op.regions[0], {},
               [&](const Binder::Slots& values) { b.emit_moves(values, results); });
    });
    return true;
  }
  if (op.code == ir::OpCode::kAllocaUnion) {
    bind_union(b, op);
    return true;
  }
  if (op.code != ir::OpCode::kAlloca && op.code != ir::OpCode::kSemAlloc) return false;
  allocate(b, op, 0, name_of(op));
  return true;
}

Allocation& Scopes::allocate(Binder& b, const ir::Operation& op, size_t result, std::string name) {
  Allocation& allocation =
      b.program().allocate(std::move(name), op.result_type(result), Allocation::Owner::kUnit, &op);
  open_.push_back(&allocation);
  b.emit([&allocation, ref = b.result(result)](Thread& t) {
    t.ref(ref) = View(t.run.buffer(allocation, t.agent.device, t.agent.unit));
  });
  return allocation;
}

void Scopes::bind_union(Binder& b, const ir::Operation& op) {
  std::vector<std::pair<Allocation*, size_t>> members;  // each with its group
  std::vector<int64_t> bytes;                           // by group
  for (const int64_t size : op.at("group_sizes").as_ints()) {
    ir::require(size > 0 && static_cast<size_t>(size) <= op.results.size() - members.size(),
                "the groups must share out the results");
    const size_t group = bytes.size();
    bytes.push_back(0);
    for (int64_t i = 0; i < size; ++i) {
      const std::string name = fmt::format("{} (group {}, member {})", name_of(op), group, i);
      members.emplace_back(&allocate(b, op, members.size(), name), group);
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
