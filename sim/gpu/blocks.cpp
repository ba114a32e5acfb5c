#include <set>
#include <utility>

#include "ir/verifier_rules.h"
#include "sim/gpu/block.h"
#include "sim/gpu/ops.h"

namespace plsim::sim::gpu {
namespace {

using Owner = Allocation::Owner;

// JAX sets up barriers and semaphores once for each launch, so those of two scopes that get the
// same place are the same, with the state that the first has left.
bool is_same_gate(const ir::Operation& op, const Allocation& earlier) {
  if (ir::is_number(earlier.type.element) || earlier.type != op.result_type()) return false;
  const auto both = [&](std::string_view name, int64_t absent) {
    return std::pair(op.int_or(name, absent), earlier.op->int_or(name, absent));
  };
  const auto [offset, earlier_offset] = both("offset", -1);
  return both("persistent", 0) == std::pair<int64_t, int64_t>(1, 1) ||
         (offset >= 0 && offset == earlier_offset &&
          op.int_or("arrivals", 1) == earlier.op->int_or("arrivals", 1));
}

Allocation& allocation_of(Program& program, const ir::Operation& op, Owner owner) {
  const std::string name(op.at("name").as_text());
  for (Allocation& earlier : program.allocations) {
    if (earlier.owner != owner || !is_same_gate(op, earlier)) continue;
    if ((" " + earlier.name + " ").find(" " + name + " ") == std::string::npos)
      earlier.name += " or " + name;
    return earlier;
  }
  return program.allocate(name, op.result_type(), owner, &op);
}

// Whether JAX gives two allocations of a block the same SMEM, TMEM, barriers or semaphores.
bool share_memory(const Allocation& a, const Allocation& b) {
  if (a.space != b.space) return false;
  if (a.type.element != b.type.element &&
      !(ir::is_number(a.type.element) && ir::is_number(b.type.element)))
    return false;
  const auto extent = [&](const Allocation& x) {
    const int64_t begin = x.op->int_or("offset", 0);
    if (x.space == ir::MemorySpace::kTmem)
      return Interval{begin, advance(begin, 1, x.op->int_or("columns", 1))};
    const ir::ElementType element = x.type.element;
    const int64_t size = element == ir::ElementType::kBarrier ? 1
                         : ir::is_semaphore(element)          ? x.type.count()
                                                     : x.type.count() * ir::bit_width(element) / 8;
    return Interval{begin, advance(begin, 1, size)};
  };
  return extent(a).begin < extent(b).end && extent(b).begin < extent(a).end;
}

// Leaving a scope is not an access. Its memory changes hands only when it is allocated again.
void claim(GpuThread& t, const Allocation& allocation) {
  Block& block = t.block;
  for (const Allocation& other : t.run.program.allocations) {
    if (!block.in_use[other.index] || !share_memory(allocation, other)) continue;
    block.in_use[other.index] = false;
    Buffer& buffer = t.run.buffers.at(other, t.agent);
    t.run.memory.hand_over(t.site(), t.timeline, buffer, Boundary::kReuse);
    // In a cluster, a faster block may already have sent its part of the next round.
    if (buffer.data && block.cluster.blocks.size() == 1) buffer.forget(kNeverWritten);
  }
  block.in_use[allocation.index] = true;
}

Binder::Slots captured_by(Binder& b, const ir::Operation& scope) {
  std::set<const ir::Operation*> inside;
  std::set<const ir::Value*> seen;
  Binder::Slots slots;
  ir::walk(scope, [&](const ir::Operation& op) {
    inside.insert(&op);
    for (const ir::Value* value : op.operands) {
      if (!inside.contains(value->owner) && b.is_bound(value) && seen.insert(value).second)
        slots.push_back(b.slot(value));
    }
  });
  return slots;
}

}  // namespace

// Names memory of the device, the block or the thread. plsim.enter_scope gives it its bytes.
void plsim_alloc(WarpgroupBinder& b, const ir::Operation& op) {
  const ir::Type& type = op.result_type();
  const std::string_view owner_name = op.at("owner").as_text();
  const Owner owner = owner_name == "device"  ? Owner::kDevice
                      : owner_name == "block" ? Owner::kUnit
                                              : Owner::kThread;
  ir::require(owner == Owner::kUnit || (owner == Owner::kDevice) == ir::is_semaphore(type.element),
              "only semaphores belong to a device, and they cannot belong to a thread");
  if (type.space() == ir::MemorySpace::kTmem) require_blackwell(b);
  Allocation& allocation = allocation_of(b.program(), op, owner);
  allocation.outlives_launch = op.int_or("persistent", 0) != 0;
  allocation.is_read_side_by_side = owner == Owner::kUnit;
  b.program().uses_device_state |= allocation.outlives_launch;
  ir::require(!allocation.outlives_launch || owner == Owner::kDevice,
              "only the semaphores of a device can be persistent");
  b.emit([&allocation, result = b.result()](Thread& t) {
    if (allocation.owner != Owner::kThread) {
      t.ref(result) = View(t.run.buffers.at(allocation, t.agent));
      return;
    }
    if (self(t).parent) throw Unsupported("an accumulator in a warp");
    auto& buffer = self(t).registers[allocation.index];
    if (!buffer) buffer = t.run.buffers.make(allocation, t.agent.device, t.agent.unit);
    t.ref(result) = View(*buffer);
  });
}

// pl.run_scoped. A collective one is a barrier for the block.
void plsim_enter_scope(WarpgroupBinder& b, const ir::Operation& op) {
  const Kernel& kernel = *b.kernel;
  const bool meets = op.int_or("collective", 0) != 0 && kernel.warpgroups > 1;
  if (meets) {
    b.emit([](Thread& t) {
      Meeting& meeting = self(t).block.meeting;
      meeting.brought[self(t).block_meetings++ % 2].join(t.timeline.release());
      ++meeting.level;
      t.run.actors.changed(meeting);
    });
  }
  b.emit([meets, refs = b.slots(op.operands), warpgroups = kernel.warpgroups](Thread& t) {
    Block& block = self(t).block;
    if (const int64_t round = self(t).block_meetings; meets) {
      if (!t.await(block.meeting, round * warpgroups)) return Flow::kPause;
      t.timeline.acquire(block.meeting.brought[(round - 1) % 2]);
      if (std::exchange(block.scopes_entered, round) == round) return Flow::kNext;
    }
    for (const Slot& ref : refs) {
      const Allocation& allocation = t.ref(ref).buffer->allocation;
      // Older IR does not say where a semaphore is.
      if (allocation.owner == Owner::kUnit &&
          (!ir::is_semaphore(allocation.type.element) || allocation.op->find("offset")))
        claim(self(t), allocation);
    }
    return Flow::kNext;
  });
}

// lax.axis_index.
void plsim_index(WarpgroupBinder& b, const ir::Operation& op) {
  const Kernel& kernel = *b.kernel;
  const std::string_view of = op.at("of").as_text();
  const size_t axis = op.at("axis").as_int();
  const auto emit = [&](auto index) {
    b.emit([index, result = b.result()](Thread& t) { t.set_integer(result, index(t.agent)); });
  };
  if (of == "warpgroup") return emit([](const Agent& agent) { return agent.warpgroup; });
  if (of == "warp") return emit([](const Agent& agent) { return agent.warp; });
  ir::require((of == "grid" && axis < kernel.grid.size()) ||
                  (of == "cluster" && axis < kernel.cluster.size()),
              "no such axis");
  if (of == "grid")
    return emit(
        [&kernel, axis](const Agent& agent) { return kernel.grid_index(agent.unit)[axis]; });
  emit([&kernel, axis](const Agent& agent) { return kernel.cluster_index(agent.unit)[axis]; });
}

// plgpu.cluster_ref.
void plsim_cluster_peer(WarpgroupBinder& b, const ir::Operation& op) {
  const Kernel& kernel = *b.kernel;
  const int64_t axis = op.at("axis").as_int();
  ir::require(static_cast<size_t>(axis) < kernel.cluster.size(), "the cluster has no such axis");
  b.emit(
      [&kernel, axis, source = b.operand(0), index = b.operand(1), result = b.result()](Thread& t) {
        const View& view = t.ref(source);
        if (view.buffer->allocation.owner != Owner::kUnit)
          throw Unsupported("a cluster's view of other than SMEM");
        const std::vector<int> line = kernel.blocks_along(view.buffer->unit, {axis});
        const int peer = t.checked_index(t.integer(index, "which block is addressed"), line.size(),
                                         "block of the cluster");
        t.ref(result) = t.run.buffers.moved(view, t.agent.device, line[peer]);
      });
}

// A warp mesh: the warpgroup waits while four threads of its own run the region.
void plsim_warps(WarpgroupBinder& b, const ir::Operation& op) {
  ir::require(op.results.empty(), "warps return nothing");
  const Label body = b.label();
  const Label join = b.label();
  b.emit([body, join, captured = captured_by(b, op)](Thread& t) {
    GpuThread& parent = self(t);
    if (parent.parent) throw Unsupported("warps within a warp");
    parent.warps_done.level = 0;
    const Knowledge& before = t.timeline.release();
    for (int16_t index = 0; index < kWarps; ++index) {
      Agent agent = t.agent;
      agent.warp = index;
      if (std::ssize(parent.warps) == index)
        parent.warps.push_back(std::make_unique<GpuThread>(t.run, parent.block, agent, &parent));
      GpuThread& warp = *parent.warps[index];
      warp.timeline.acquire(before);
      warp.timeline.share_tensor_view(t.timeline);
      warp.start(body);
      for (const Slot& slot : captured) warp.assign(slot, t, slot);
    }
    return t.jump(join);
  });
  b.place(body);
  b.region(op.regions[0], {});
  b.emit([](Thread&) { return Flow::kDone; });
  b.place(join);
  b.emit([](Thread& t) {
    if (!t.await(self(t).warps_done, kWarps)) return Flow::kPause;
    t.timeline.acquire(self(t).warps_done.brought[0]);
    return Flow::kNext;
  });
}

}  // namespace plsim::sim::gpu
