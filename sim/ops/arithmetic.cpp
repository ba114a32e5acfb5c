#include <array>

#include "ir/verifier_rules.h"
#include "semantics/elementwise.h"
#include "semantics/formats.h"
#include "semantics/rearrange.h"
#include "semantics/reduction.h"
#include "semantics/unspecified.h"
#include "sim/exec/run.h"
#include "sim/ops/ops.h"

namespace plsim::sim {
namespace {

using ir::OpCode;
using Slots = Binder::Slots;

constexpr size_t kMaxOperands = 16;

// A defined zero decides an `and`, and defined ones decide an `or`, whatever the other side is.
void absorb(const Thread& t, OpCode code, const Slots& operands, const Vector& result) {
  const Slot& first = operands[0];
  const uint64_t deciding =
      code == OpCode::arith_andi ? 0 : ~uint64_t{0} >> (64 - ir::bit_width(first.element));
  for (const Slot& operand : operands) {
    const Vector side = t.vector(operand);
    for (int64_t i = 0; i < result.count; ++i) {
      if (result.origins[i] == kDefined || (*side.tainted && side.origins[i] != kDefined)) continue;
      if (semantics::load_bits(side.data + i * first.width, first.element) == deciding)
        result.origins[i] = kDefined;
    }
  }
  result.settle();
}

// Spreads undefinedness from the reduced elements to their result.
semantics::Rearrangement collapse(const ir::Shape& shape, const ir::Shape& dimensions) {
  ir::Shape kept = shape;
  for (int64_t dimension : dimensions) kept[dimension] = 1;
  return semantics::Rearrangement::broadcast(kept, shape).reversed();
}

// Whether all of a value's elements are the same.
bool is_uniform(const ir::Value* value) {
  if (value->is_argument) return false;
  const ir::Operation& op = *value->owner;
  if (op.code == OpCode::vector_broadcast) return op.operand_type(0).count() == 1;
  if (op.code != OpCode::arith_constant) return false;
  const ir::Attribute& literal = op.at("value");
  return !literal.items.empty() && literal.items[0].kind == ir::Attribute::Kind::kNumber;
}

// pl.reciprocal(x, full_range=False) may be wrong at the ends of the range.
void spoil_out_of_range(Thread& t, const Slot& operand, const Vector& result) {
  constexpr double kSmallest = 0x1p-126, kLargest = 0x1p126;
  for (int64_t i = 0; i < result.count; ++i) {
    const uint64_t bits =
        semantics::load_bits(t.data(operand) + i * operand.width, operand.element);
    const double size = std::abs(semantics::decode(operand.element, bits));
    if ((size >= kSmallest && size < kLargest) ||
        (*result.tainted && result.origins[i] != kDefined))
      continue;
    result.taint()[i] = t.run.memory.origins.trace({kOutOfRange, nullptr, t.site(), -1});
  }
}

}  // namespace

// A result is undefined wherever an operand is.
void elementwise_op(Binder& b, const ir::Operation& op) {
  const Slots operands = b.slots(op.operands);
  if (operands.size() > kMaxOperands) throw Unsupported("more than 16 operands");
  const Slots results = b.results();
  const auto compute = [=, kernel = semantics::elementwise_kernel(b.chip(), op),
                        code = op.code](Thread& t) {
    std::array<const void*, kMaxOperands> inputs;
    std::array<void*, 2> outputs;
    bool tainted = false;
    for (size_t i = 0; i < operands.size(); ++i) {
      inputs[i] = t.data(operands[i]);
      tainted |= t.tainted(operands[i]);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      outputs[i] = t.data(results[i]);
      t.tainted(results[i]) = false;
    }
    kernel(inputs.data(), outputs.data(), results[0].count);
    if (!tainted) return;
    for (const Slot& result : results) {
      for (const Slot& operand : operands) t.vector(result).taint_by(t.vector(operand));
    }
    if (code == OpCode::arith_andi || code == OpCode::arith_ori)
      absorb(t, code, operands, t.vector(results[0]));
  };
  if (op.code == OpCode::tpu_reciprocal && op.int_or("full_range", 1) == 0) {
    return b.emit([=](Thread& t) {
      compute(t);
      spoil_out_of_range(t, operands[0], t.vector(results[0]));
    });
  }
  const semantics::OperandTest is_unspecified = semantics::unspecified_operands(b.chip(), op);
  if (!is_unspecified) return b.emit(compute);
  b.emit([=, &op, is_last_uniform = is_uniform(op.operands.back())](Thread& t) {
    if (t.run.share && (t.tainted(operands[0]) || t.tainted(operands.back()))) throw Halt();
    if (is_unspecified(t.data(operands[0]), t.data(operands.back()), operands[0].count,
                       is_last_uniform))
      t.run.tally.unspecified.insert(&op);
    compute(t);
  });
}

// jnp.sum, jnp.max and the like, combined with an accumulator.
void vector_multi_reduction(Binder& b, const ir::Operation& op) {
  const ir::Shape dimensions = op.at("reduction_dims").as_ints();
  const semantics::Combiner combiner = semantics::combiner_named(op.at("kind").as_text());
  b.emit([kernel = semantics::reduce_kernel(b.chip(), combiner, op.operand_type(0), dimensions),
          spread = collapse(op.operand_type(0).shape, dimensions), source = b.operand(0),
          accumulator = b.operand(1), result = b.result()](Thread& t) {
    kernel(t.data(source), t.data(accumulator), t.data(result));
    t.tainted(result) = false;
    t.vector(result).taint_by(t.vector(accumulator));
    if (t.tainted(source)) spread.apply_maximum(t.vector(source).origins, t.vector(result).taint());
  });
}

// jnp.argmax and jnp.argmin.
void tpu_reduce_index(Binder& b, const ir::Operation& op) {
  const int64_t axis = op.at("axis").as_int();
  const std::string_view kind = op.at("kind").as_text();
  ir::require(kind == "arg_max" || kind == "arg_min", "the kind must be arg_max or arg_min");
  ir::require(ir::is_float(op.operand_type(0).element), "needs floats");
  b.emit([kernel = semantics::arg_reduce_kernel(b.chip(), kind == "arg_max", op.operand_type(0),
                                                axis, op.result_type().element),
          spread = collapse(op.operand_type(0).shape, {axis}), source = b.operand(0),
          result = b.result()](Thread& t) {
    kernel(t.data(source), t.data(result));
    t.tainted(result) = false;
    if (t.tainted(source)) spread.apply_maximum(t.vector(source).origins, t.vector(result).taint());
  });
}

}  // namespace plsim::sim
