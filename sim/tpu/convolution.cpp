#include "semantics/convolution.h"

#include "sim/ops/product.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {
namespace {

using semantics::Convolution;

void copy_element(const Vector& to, int64_t target, const Vector& from, int64_t source, int width) {
  std::memcpy(to.data + target * width, from.data + source * width, width);
  if (*from.tainted) to.taint()[target] = from.origins[source];
}

void gather(const Thread& t, const Slot& to, const Slot& from, std::span<const int32_t> positions) {
  t.tainted(to) = false;
  std::memset(t.data(to), 0, to.count * to.width);
  for (int64_t i = 0; i < to.count; ++i) {
    if (positions[i] != Convolution::kPadding)
      copy_element(t.vector(to), i, t.vector(from), positions[i], to.width);
  }
}

}  // namespace

// lax.conv_general_dilated, as a product of the input's patches and the weights.
void tpu_conv(CoreBinder& b, const ir::Operation& op) {
  const auto plan = std::make_shared<const Convolution>(op);
  const Product product(b.chip(),
                        {.lhs = op.operand_type(0).element,
                         .rhs = op.operand_type(1).element,
                         .accumulator = op.result_type().element,
                         .m = plan->m,
                         .n = plan->n,
                         .k = plan->k,
                         .precision = semantics::stated_precision(op)},
                        plan->groups);
  const auto matrices = [&](size_t operand, const std::vector<int32_t>& positions) {
    return b.temporary(
        {ir::Type::Kind::kVector, op.operand_type(operand).element, {std::ssize(positions)}});
  };
  b.emit([plan, product, operands = b.slots(op.operands), patches = matrices(0, plan->patches),
          weights = matrices(1, plan->weights), sums = matrices(2, plan->result),
          result = b.result()](Thread& t) {
    gather(t, patches, operands[0], plan->patches);
    gather(t, weights, operands[1], plan->weights);
    gather(t, sums, operands[2], plan->result);
    product.accumulate(t.run, t.vector(patches), t.vector(weights), t.vector(sums));
    t.tainted(result) = false;
    for (int64_t i = 0; i < sums.count; ++i)
      copy_element(t.vector(result), plan->result[i], t.vector(sums), i, sums.width);
  });
}

}  // namespace plsim::sim::tpu
