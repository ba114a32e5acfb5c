#include <fmt/ranges.h>

#include "ir/verifier_rules.h"
#include "semantics/multimem.h"
#include "sim/gpu/ops.h"
#include "sim/ops/printing.h"

namespace plsim::sim::gpu {
namespace {

Via via_of(const View& view) { return view.multicast ? Via::kMultimem : Via::kThread; }

}  // namespace

View on_device(Run& run, const View& view, int device) {
  const Allocation& allocation = view.buffer->allocation;
  if (allocation.owner != Allocation::Owner::kDevice &&
      !ir::is_semaphore(allocation.type.element)) {
    throw Unsupported("another device's SMEM");
  }
  return run.buffers.moved(view, device, view.buffer->unit);
}

View resolved(Thread& t, const View& view) {
  if (view.multicast) throw Unsupported("a read through a multicast ref");
  if (!view.peer) return view;
  return on_device(t.run, view, t.checked_index(*view.peer, t.run.devices.size(), "device"));
}

void plsim_load(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([ref = b.operand(0), result = b.result()](Thread& t) {
    t.run.memory.load(t, resolved(t, t.ref(ref)), t.vector(result));
  });
}

// ref[...] = value. Through a multicast ref it is plgpu.multimem_store: a store on every device.
void plsim_store(WarpgroupBinder& b, const ir::Operation&) {
  b.emit([value = b.operand(0), ref = b.operand(1)](Thread& t) {
    for_each_copy(t, t.ref(ref), [&](const View& view) {
      t.run.memory.store(t, t.vector(value), view, via_of(t.ref(ref)));
    });
  });
}

// plgpu.atomic_add and the like. Atomics do not race with each other, and order nothing.
void plsim_atomic(WarpgroupBinder& b, const ir::Operation& op) {
  const semantics::Combiner combiner = semantics::combiner_named(op.at("kind").as_text());
  b.emit([value = b.operand(0), ref = b.operand(1),
          kernel = semantics::atomic_kernel(b.chip(), combiner, op.operand_type(0).element,
                                            op.operand_type(1).space())](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    for_each_copy(t, t.ref(ref), [&](const View& view) {
      ++t.run.tally.counters.stores;
      t.run.memory.announce(t, view, AccessKind::kAtomic, via_of(t.ref(ref)), Reach::kInBounds,
                            nullptr);
      t.run.memory.combine(t.site(), t.vector(value), view, kernel);
    });
    return Flow::kNext;
  });
}

// plgpu.multimem_load_reduce: reads the ref on every device, and combines them element by element.
// It orders nothing. A float sum is the exact one, rounded once, since PTX leaves the order open.
void plsim_multimem_load_reduce(WarpgroupBinder& b, const ir::Operation& op) {
  const semantics::Combiner combiner = semantics::combiner_named(op.at("kind").as_text());
  b.emit([&op, ref = b.operand(0), result = b.result(),
          kernel =
              semantics::multimem_kernel(b.chip(), combiner, op.result_type().element)](Thread& t) {
    thread_local std::vector<Scratch> room;
    room.resize(t.run.devices.size());
    boost::container::small_vector<const void*, 8> parts;
    t.tainted(result) = false;
    for (Scratch& scratch : room) {
      const View theirs = on_device(t.run, t.ref(ref), static_cast<int>(parts.size()));
      ++t.run.tally.counters.loads;
      t.run.memory.announce(t, theirs, AccessKind::kRead, Via::kMultimem, Reach::kInBounds,
                            nullptr);
      const Vector part = t.run.memory.borrow(t.site(), theirs, scratch);
      t.vector(result).taint_by(part);
      parts.push_back(part.data);
    }
    if (!kernel({parts.data(), parts.size()}, t.data(result), result.count))
      t.run.tally.unspecified.insert(&op);
  });
}

// pl.debug_print. `pieces` is the text around the values; a vector gets a line for each element.
void plsim_print(WarpgroupBinder& b, const ir::Operation& op) {
  std::vector<std::string> pieces;
  for (const ir::Attribute& piece : op.at("pieces").items) pieces.emplace_back(piece.as_text());
  const ir::Shape is_unsigned = op.at("unsigned").as_ints();
  ir::require(pieces.size() == op.operands.size() + 1 && is_unsigned.size() == op.operands.size(),
              "needs text around each value");
  const ir::Shape shape = op.operands.empty() ? ir::Shape() : op.operand_type(0).shape;
  for (const ir::Value* value : op.operands)
    ir::require(value->type.shape == shape, "shapes differ");
  b.emit([=, values = b.slots(op.operands)](Thread& t) {
    for (int64_t element = 0; element < ir::element_count(shape); ++element) {
      const ir::Shape index = ir::unravel(element, shape);
      std::string& out = t.run.tally.printed;
      for (size_t i = 0; i < values.size(); ++i) {
        out += pieces[i];
        if (!shape.empty()) out += fmt::format("[{}]: ", fmt::join(index, ", "));
        out += element_text(t.vector(values[i]), values[i].element, element, is_unsigned[i] != 0);
      }
      out += pieces.back() + "\n";
    }
  });
}

}  // namespace plsim::sim::gpu
