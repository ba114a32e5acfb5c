#include "ir/verifier_rules.h"
#include "sim/ops/product.h"
#include "sim/ops/rearrangements.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {
namespace {

ir::Shape concatenated(ir::Shape first, const ir::Shape& second, const ir::Shape& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

int64_t extent(const ir::Type& type, const ir::Shape& dimensions) {
  int64_t count = 1;
  for (int64_t dimension : dimensions) count *= type.shape[dimension];
  return count;
}

bool is_identity(const ir::Shape& order) { return std::is_sorted(order.begin(), order.end()); }

Slot in_order(Binder& b, const ir::Value* value, const ir::Shape& order) {
  if (is_identity(order)) return b.slot(value);
  const Slot moved = b.temporary(value->type);
  emit_rearrangement(b, semantics::Rearrangement::transpose(value->type.shape, order),
                     b.slot(value), moved);
  return moved;
}

void check_output_order(const ir::Operation& op, const ir::DotDimensions& dot) {
  ir::Shape usual;
  for (int64_t d : concatenated(dot.lhs_batch, dot.lhs_free, {})) usual.insert(usual.end(), {0, d});
  for (int64_t d : dot.rhs_free) usual.insert(usual.end(), {1, d});
  if (usual != dot.output_order || op.int_or("transpose_lhs", 0) != 0 ||
      op.int_or("transpose_rhs", 0) != 0) {
    throw Unsupported("a result whose dimensions are not batch, left, right");
  }
}

}  // namespace

// jnp.dot: accumulator + lhs * rhs, on the MXU.
void tpu_matmul(CoreBinder& b, const ir::Operation& op) {
  const ir::DotDimensions dot = ir::dot_dimensions(op);
  check_output_order(op, dot);
  const ir::Type& lhs = op.operand_type(0);
  const ir::Type& rhs = op.operand_type(1);
  const ir::Shape rhs_order = concatenated(dot.rhs_batch, dot.rhs_contracting, dot.rhs_free);
  const bool transposed =
      !is_identity(rhs_order) &&
      is_identity(concatenated(dot.rhs_batch, dot.rhs_free, dot.rhs_contracting));
  const Product product(b.chip(),
                        {.lhs = lhs.element,
                         .rhs = rhs.element,
                         .accumulator = op.result_type().element,
                         .m = extent(lhs, dot.lhs_free),
                         .n = extent(rhs, dot.rhs_free),
                         .k = extent(lhs, dot.lhs_contracting),
                         .rhs_transposed = transposed,
                         .precision = semantics::precision_of(op)},
                        extent(lhs, dot.lhs_batch));
  const Slot left =
      in_order(b, op.operands[0], concatenated(dot.lhs_batch, dot.lhs_free, dot.lhs_contracting));
  const Slot right = transposed ? b.operand(1) : in_order(b, op.operands[1], rhs_order);
  b.emit([=, result = b.result_from(2)](Thread& t) {
    product.accumulate(t.run, t.vector(left), t.vector(right), t.vector(result));
  });
}

}  // namespace plsim::sim::tpu
