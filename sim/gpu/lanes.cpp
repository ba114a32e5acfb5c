#include <bit>
#include <map>

#include "ir/verifier_rules.h"
#include "sim/exec/undefined_values.h"
#include "sim/gpu/block.h"
#include "sim/gpu/ops.h"

// What single lanes do, in code from inline_mgpu. A lane is one element of a vector.
namespace plsim::sim::gpu {
namespace {

void require_defined(const Thread& t, const Slot& slot, const std::byte* mask,
                     std::string_view decides) {
  const Vector vector = t.vector(slot);
  for (int64_t i = 0; *vector.tainted && i < slot.count; ++i) {
    if (vector.origins[i] != kDefined && (!mask || mask[i] != std::byte{0}))
      return report_undefined_decision(t.run, t.site(), vector.origins[i], decides);
  }
}

// The elements of a ref that the active lanes name, each by its row-major position.
struct LaneAccess {
  LaneAccess(Binder& b, const ir::Operation& op, const ir::Type& value, size_t first)
      : ref(b.operand(first)),
        positions(b.operand(first + 1)),
        mask(b.operand(first + 2)),
        is_store(first == 1),
        is_watched(op.find("after_barrier") != nullptr),
        is_after_barrier(op.int_or("after_barrier", 0) != 0) {
    ir::require(value.element == op.operand_type(first).element &&
                    value.count() == positions.count && mask.count == positions.count,
                "needs an element, a position and a flag for each lane");
  }

  View view(Thread& t) const {
    require_defined(t, mask, nullptr, "which lanes are active");
    View flat = resolved(t, t.ref(ref));
    flat.reshape(std::array{flat.count()});
    flat.take(indices_of(t, positions, t.data(mask)), t.site().op);
    if (is_watched && t.run.options.check && !self(t).parent) check_warps(self(t), flat);
    return flat;
  }

  // To the race checker a warpgroup is one thread, which holds only where JAX places the barriers.
  void check_warps(GpuThread& t, const View& flat) const {
    if (is_after_barrier) t.warp_uses.clear();
    for_each_active(t, [&](int64_t lane, int64_t place) {
      const int64_t warp = lane / kLanesPerWarp % kWarps;
      auto& uses = t.warp_uses[{flat.buffer, t.ref(ref).offset, (*flat.taken)[place]}];
      // The lanes of one store have agreed on the value.
      const unsigned writers = uses.store == t.site().op ? 0 : uses.writers;
      const unsigned rivals = (writers | (is_store ? uses.readers : 0U)) & ~(1U << warp);
      (is_store ? uses.writers : uses.readers) |= 1U << warp;
      if (is_store) uses.store = t.site().op;
      if (rivals == 0) return;
      t.run.findings.report({t.site().op}, [&] {
        return RaceOfWarps{flat.buffer->allocation.name, std::countr_zero(rivals), warp,
                           t.run.place(t.site())};
      });
    });
  }

  // Calls visit(lane, its place among the active ones).
  template <class Visit>
  void for_each_active(const Thread& t, Visit visit) const {
    for (int64_t lane = 0, place = 0; lane < mask.count; ++lane) {
      if (t.data(mask)[lane] != std::byte{0}) visit(lane, place++);
    }
  }

  Slot ref, positions, mask;
  bool is_store;
  bool is_watched, is_after_barrier;  // a body that stores nothing needs no watching
};

void copy_element(const Vector& from, int64_t source, const Vector& to, int64_t target, int width) {
  std::memcpy(to.data + target * width, from.data + source * width, width);
  if (*from.tainted) to.taint()[target] = from.origins[source];
}

}  // namespace

std::vector<int64_t> indices_of(const Thread& t, const Slot& slot, const std::byte* mask) {
  require_defined(t, slot, mask, "an address");
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < slot.count; ++i) {
    if (!mask || mask[i] != std::byte{0})
      indices.push_back(load_integer(t.data(slot) + i * slot.width, slot.element));
  }
  return indices;
}

// memref.load. Lanes that are not active get zero.
void plsim_lane_load(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([access = LaneAccess(b, op, op.result_type(), 0), result = b.result()](Thread& t) {
    thread_local Scratch scratch;
    const View from = access.view(t);
    const Vector loaded = scratch.reserve(from.count(), result.element);
    t.run.memory.load(t, from, loaded);
    std::memset(t.data(result), 0, result.count * result.width);
    t.tainted(result) = false;
    access.for_each_active(t, [&](int64_t lane, int64_t place) {
      copy_element(loaded, place, t.vector(result), lane, result.width);
    });
  });
}

// memref.store.
void plsim_lane_store(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([access = LaneAccess(b, op, op.operand_type(0), 1), value = b.operand(0)](Thread& t) {
    thread_local Scratch scratch;
    const View to = access.view(t);
    const Vector stored = scratch.reserve(to.count(), value.element);
    std::map<int64_t, const std::byte*> by_position;
    access.for_each_active(t, [&](int64_t lane, int64_t place) {
      copy_element(t.vector(value), lane, stored, place, value.width);
      const std::byte* own = t.data(value) + lane * value.width;
      const std::byte* first = by_position.emplace((*to.taken)[place], own).first->second;
      if (std::memcmp(own, first, value.width) != 0)
        throw Unsupported("two lanes store different values to one element, and either may win");
    });
    t.run.memory.store(t, stored, to);
  });
}

void plsim_expect(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([holds = b.operand(0), reason = std::string(op.at("reason").as_text())](Thread& t) {
    if (t.integer(holds, "a branch") == 0) throw Unsupported(reason);
  });
}

}  // namespace plsim::sim::gpu
