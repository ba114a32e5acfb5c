#include "sim/exec/run.h"
#include "sim/tpu/accessed_part.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {
namespace {

void emit_load(Binder& b, const ir::Operation& op) {
  b.emit([part = AccessedPart(b, op, 0, op.result_type()), result = b.loaded_result()](Thread& t) {
    t.run.memory.load(t, part(t), result);
  });
}

void emit_store(Binder& b, const ir::Operation& op) {
  b.emit([part = AccessedPart(b, op, 1, op.operand_type(0)), value = b.operand(0)](Thread& t) {
    t.run.memory.store(t, t.vector(value), part(t));
  });
}

}  // namespace

// One element, at the indices.
void memref_load(CoreBinder& b, const ir::Operation& op) { emit_load(b, op); }
void memref_store(CoreBinder& b, const ir::Operation& op) { emit_store(b, op); }

// A window of the value's shape, which starts at the indices.
void vector_load(CoreBinder& b, const ir::Operation& op) { emit_load(b, op); }
void vector_store(CoreBinder& b, const ir::Operation& op) { emit_store(b, op); }

// ref[pl.ds(start, size, stride)]: element i of the value is at start + i * stride, on each axis.
// What lies between is not accessed.
void tpu_strided_load(CoreBinder& b, const ir::Operation& op) { emit_load(b, op); }
void tpu_strided_store(CoreBinder& b, const ir::Operation& op) { emit_store(b, op); }

// ref[...] = value, and pltpu.store with a mask: as vector.store, but where the mask is false the
// element is not accessed, so it cannot race or be out of bounds. Where the mask is undefined, so
// is what the memory holds afterwards.
void tpu_vector_store(CoreBinder& b, const ir::Operation& op) {
  if (op.int_or("add", 0) != 0)
    throw Unsupported("a store that adds, which only the SparseCore has");
  const ir::Value* given_mask = op.optional(3);
  if (!given_mask) return emit_store(b, op);
  b.emit([part = AccessedPart(b, op, 1, op.operand_type(0)), value = b.operand(0),
          mask = b.slot(given_mask), spoilt = b.temporary(op.operand_type(0)),
          widened = b.temporary(given_mask->type)](Thread& t) {
    const auto flags = [&](const Slot& slot) { return reinterpret_cast<uint8_t*>(t.data(slot)); };
    if (!t.tainted(mask))
      return t.run.memory.store(t, t.vector(value), part(t), Via::kThread, flags(mask));
    t.assign(spoilt, t, value);
    t.vector(spoilt).taint_by(t.vector(mask));
    for (int64_t i = 0; i < mask.count; ++i)
      flags(widened)[i] = flags(mask)[i] | t.vector(mask).origins[i];
    t.run.memory.store(t, t.vector(spoilt), part(t), Via::kThread, flags(widened));
  });
}

}  // namespace plsim::sim::tpu
