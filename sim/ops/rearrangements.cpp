#include "sim/ops/rearrangements.h"

#include "sim/exec/thread.h"
#include "sim/ops/ops.h"

namespace plsim::sim {

using semantics::Rearrangement;

void emit_rearrangement(Binder& b, const Rearrangement& plan, const Slot& from, const Slot& to) {
  b.emit([=](Thread& t) {
    plan.apply(t.data(from), t.data(to), to.width);
    t.tainted(to) = t.tainted(from);
    if (!t.tainted(from)) return;
    plan.apply(t.vector(from).origins, t.vector(to).origins, 1);
    t.vector(to).settle();
  });
}

// jnp.where: an element is as defined as its mask and the side that it picks.
void arith_select(Binder& b, const ir::Operation&) {
  const Slot mask = b.operand(0);
  const Slot on_true = b.operand(1);
  const Slot on_false = b.operand(2);
  const Slot result = b.result();
  if (result.is_ref || mask.count == 1) {
    return b.emit([=](Thread& t) {
      const bool picked =
          result.is_ref ? t.integer(mask, "which ref is used") != 0 : *t.data(mask) != std::byte{0};
      t.assign(result, t, picked ? on_true : on_false);
      if (result.is_ref || !t.tainted(mask) || *t.vector(mask).origins == kDefined) return;
      std::fill_n(t.vector(result).taint(), result.count, *t.vector(mask).origins);
    });
  }
  b.emit([=](Thread& t) {
    semantics::select(t.data(mask), t.data(on_true), t.data(on_false), t.data(result), result.count,
                      result.width);
    const Vector out = t.vector(result);
    *out.tainted = t.tainted(on_true) || t.tainted(on_false);
    if (*out.tainted) {
      const auto origins = [&](const Slot& side) {
        const Vector value = t.vector(side);
        if (!*value.tainted) std::fill_n(value.origins, value.count, kDefined);
        return value.origins;
      };
      semantics::select(t.data(mask), origins(on_true), origins(on_false), out.origins, out.count,
                        1);
      out.settle();
    }
    out.taint_by(t.vector(mask));
  });
}

// pltpu.bitcast: where the widths differ, a wide element is made of neighbouring rows.
void tpu_bitcast(Binder& b, const ir::Operation& op) {
  const ir::Type& from = op.operand_type(0);
  const ir::Type& to = op.result_type();
  if (ir::bit_width(from.element) == ir::bit_width(to.element))
    return b.share(op.results[0].get(), b.operand(0));
  if (from.element == ir::ElementType::kI1 || to.element == ir::ElementType::kI1) {
    throw Unsupported("a bitcast of booleans");
  }
  if (to.count() == 0) throw Unsupported("a bitcast of an empty vector");
  const bool widens = to.count() < from.count();
  const int64_t columns = to.shape.back();
  const int64_t words = std::min(from.count(), to.count());
  const int64_t packing = std::max(from.count(), to.count()) / words;
  const Rearrangement to_parts =
      Rearrangement::broadcast({words / columns, 1, columns}, {words / columns, packing, columns});
  b.emit([&from, &to, spread = widens ? to_parts.reversed() : to_parts, source = b.operand(0),
          result = b.result()](Thread& t) {
    semantics::repack_rows(from, t.data(source), to, t.data(result));
    t.tainted(result) = false;
    if (t.tainted(source)) spread.apply_maximum(t.vector(source).origins, t.vector(result).taint());
  });
}

void arith_bitcast(Binder& b, const ir::Operation& op) { tpu_bitcast(b, op); }

void vector_broadcast(Binder& b, const ir::Operation& op) {
  emit_rearrangement(b, Rearrangement::broadcast(op.operand_type(0).shape, op.result_type().shape),
                     b.operand(0), b.result());
}

void vector_shape_cast(Binder& b, const ir::Operation& op) {
  b.share(op.results[0].get(), b.operand(0));
}

void tpu_reshape(Binder& b, const ir::Operation& op) { vector_shape_cast(b, op); }

void vector_extract(Binder& b, const ir::Operation& op) {
  const ir::Shape position = op.at("static_position").as_ints();
  const ir::Shape ones(position.size(), 1);
  emit_rearrangement(b, Rearrangement::slice(op.operand_type(0).shape, position, ones, ones),
                     b.operand(0), b.result());
}

void vector_extract_strided_slice(Binder& b, const ir::Operation& op) {
  const Rearrangement plan =
      Rearrangement::slice(op.operand_type(0).shape, op.at("offsets").as_ints(),
                           op.at("sizes").as_ints(), op.at("strides").as_ints());
  emit_rearrangement(b, plan, b.operand(0), b.result());
}

void vector_transpose(Binder& b, const ir::Operation& op) {
  const ir::Shape order = op.at("permutation").as_ints();
  emit_rearrangement(b, Rearrangement::transpose(op.operand_type(0).shape, order), b.operand(0),
                     b.result());
}

void tpu_transpose(Binder& b, const ir::Operation& op) { vector_transpose(b, op); }

void tpu_concatenate(Binder& b, const ir::Operation& op) {
  const int64_t dimension = op.at("dimension").as_int();
  std::vector<std::pair<Slot, Rearrangement>> parts;
  int64_t offset = 0;
  for (const ir::Value* part : op.operands) {
    parts.emplace_back(b.slot(part), Rearrangement::insert(part->type.shape, op.result_type().shape,
                                                           dimension, offset));
    offset += part->type.shape[dimension];
  }
  b.emit([parts, result = b.result()](Thread& t) {
    t.tainted(result) = false;
    for (const auto& [part, plan] : parts) {
      plan.apply(t.data(part), t.data(result), result.width);
      if (t.tainted(part)) plan.apply(t.vector(part).origins, t.vector(result).taint(), 1);
    }
  });
}

// pltpu.roll.
void tpu_dynamic_rotate(Binder& b, const ir::Operation& op) {
  const semantics::Roll roll{op.result_type().shape, op.at("dimension").as_int(),
                             op.int_or("stride", 0), op.int_or("stride_dimension", 0)};
  b.emit([roll, source = b.operand(0), amount = b.operand(1), result = b.result()](Thread& t) {
    if (result.count == 0) return;
    const int64_t shift = t.integer(amount, "how far a vector rolls");
    roll.apply(shift, t.data(source), t.data(result), result.width);
    t.tainted(result) = t.tainted(source);
    if (t.tainted(source)) roll.apply(shift, t.vector(source).origins, t.vector(result).origins, 1);
  });
}

// jnp.take_along_axis. Indices wrap around, as the dialect's definition says.
void tpu_dynamic_gather(Binder& b, const ir::Operation& op) {
  const int64_t dimension = op.at("dimensions").as_ints()[0];
  const int64_t size = op.operand_type(0).shape[dimension];
  const int64_t taken = op.result_type().shape[dimension];
  const int64_t step = semantics::row_major_strides(op.result_type().shape)[dimension];
  b.emit([=, source = b.operand(0), indices = b.operand(1), result = b.result()](Thread& t) {
    const Vector from = t.vector(source);
    const Vector to = t.vector(result);
    *to.tainted = *from.tainted;
    for (int64_t i = 0; i < to.count; ++i) {
      const int64_t index = load_integer(t.data(indices) + i * indices.width, indices.element);
      const int64_t at = (i / step / taken * size + (index % size + size) % size) * step + i % step;
      std::memcpy(to.data + i * result.width, from.data + at * result.width, result.width);
      if (*from.tainted) to.origins[i] = from.origins[at];
    }
    to.taint_by(t.vector(indices));
  });
}

}  // namespace plsim::sim
