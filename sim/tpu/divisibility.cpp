#include "sim/tpu/divisibility.h"

#include <numeric>

#include "semantics/elementwise.h"
#include "sim/exec/thread.h"

namespace plsim::sim::tpu {
namespace {

using ir::OpCode;

bool is_counter(const ir::Value* value) {
  return value->is_argument && value->owner->code == OpCode::scf_for &&
         value->owner->regions[0].arguments[0].get() == value;
}

bool is_scalar_integer(const ir::Value* value) {
  return value->type.kind == ir::Type::Kind::kScalar && ir::is_integer(value->type.element);
}

}  // namespace

// Folding in the order of the text keeps it from recursing.
Prover::Prover(const Program& program, const Kernel& kernel) : chip_(program.chip) {
  for (size_t d = 0; d < kernel.grid.size(); ++d) {
    if (kernel.grid[d] == 1) constants_[program.kernel.regions[0].arguments[d].get()] = 0;
  }
  ir::walk(program.kernel, [&](const ir::Operation& op) {
    if (op.code == OpCode::scf_for && trip_count(op) == 1)
      constants_[op.regions[0].arguments[0].get()] = constant(op.operands[0]).value_or(0);
    if (op.results.size() != 1 || !is_scalar_integer(op.results[0].get())) return;
    if (const std::optional<int64_t> value = fold(op)) constants_[op.results[0].get()] = *value;
  });
}

std::optional<int64_t> Prover::constant(const ir::Value* value) const {
  const auto found = constants_.find(value);
  return found == constants_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int64_t> Prover::trip_count(const ir::Operation& loop) const {
  const auto first = constant(loop.operands[0]), end = constant(loop.operands[1]),
             step = constant(loop.operands[2]);
  if (!first || !end || !step || *step <= 0) return std::nullopt;
  return *end <= *first ? 0 : 1 + (static_cast<uint64_t>(*end) - *first - 1) / *step;
}

std::optional<int64_t> Prover::fold(const ir::Operation& op) const {
  if (op.code == OpCode::arith_constant) {
    const ir::Attribute& literal = op.at("value");
    return literal.kind == ir::Attribute::Kind::kNumber ? std::optional(literal.as_int())
                                                        : std::nullopt;
  }
  if (op.code == OpCode::tpu_assume_multiple) return constant(op.operands[0]);
  if (op.code == OpCode::arith_select) {
    const std::optional<int64_t> condition = constant(op.operands[0]);
    return condition ? constant(op.operands[*condition != 0 ? 1 : 2]) : std::nullopt;
  }
  if (!ir::is_elementwise(op.code) || op.operands.size() > 2) return std::nullopt;
  std::array<int64_t, 2> operands{};
  bool are_known = true;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const std::optional<int64_t> operand = constant(op.operands[i]);
    if (operand == 0 && (op.code == OpCode::arith_muli || op.code == OpCode::arith_andi)) return 0;
    if (operand == 1 && i == 1 && op.code == OpCode::arith_remsi) return 0;
    are_known &= operand.has_value();
    operands[i] = operand.value_or(0);
  }
  if (!are_known || ir::bit_width(op.operand_type(0).element) % 32 > 1) return std::nullopt;
  int64_t result = 0;
  const std::array<const void*, 2> inputs = {operands.data(), &operands[1]};
  void* output = &result;
  semantics::elementwise_kernel(chip_, op)(inputs.data(), &output, 1);
  return load_integer(reinterpret_cast<const std::byte*>(&result), op.result_type().element);
}

std::optional<int64_t> Prover::remainder(const ir::Value* value, int64_t divisor, int depth) {
  if (const std::optional<int64_t> known = constant(value))
    return (*known % divisor + divisor) % divisor;
  if (divisor == 1) return 0;
  if (const auto known = remainders_.find({value, divisor}); known != remainders_.end())
    return known->second;
  std::optional<int64_t> result;
  if (depth > 0 && !value->is_argument && value->owner->code == OpCode::arith_addi) {
    const auto left = remainder(value->owner->operands[0], divisor, depth - 1);
    const auto right = remainder(value->owner->operands[1], divisor, depth - 1);
    if (left && right) result = (*left + *right) % divisor;
  } else if (depth > 0 && !value->is_argument && value->owner->code == OpCode::arith_index_cast) {
    result = remainder(value->owner->operands[0], divisor, depth - 1);
  } else if (depth > 0 && has_the_form_of_a_multiple(value, divisor, depth - 1)) {
    result = 0;
  }
  return remainders_[{value, divisor}] = result;
}

bool Prover::has_the_form_of_a_multiple(const ir::Value* value, int64_t divisor, int depth) {
  constexpr int64_t kMaxDivisor = int64_t{1} << 31;
  const ir::Operation& op = *value->owner;
  const auto divides = [&](size_t operand, int64_t by) {
    return remainder(op.operands[operand], by, depth) == 0;
  };
  if (value->is_argument) return is_counter(value) && divides(0, divisor) && divides(2, divisor);
  const int64_t last = op.operands.empty() ? 0 : constant(op.operands.back()).value_or(0);
  switch (op.code) {
    case OpCode::tpu_assume_multiple:
      return op.at("multiple").as_int() % divisor == 0 || divides(0, divisor);
    case OpCode::arith_muli:
      for (const size_t side : {0, 1}) {
        const int64_t factor = constant(op.operands[side]).value_or(1) % divisor;
        if (divides(1 - side, divisor / std::gcd(factor, divisor))) return true;
      }
      return false;
    case OpCode::arith_divsi:
    case OpCode::arith_divui:
      return last > 0 && last < kMaxDivisor / divisor && divides(0, divisor * last);
    case OpCode::arith_subi:
    case OpCode::arith_remsi:
    case OpCode::arith_minsi:
      return divides(0, divisor) && divides(1, divisor);
    case OpCode::arith_select:
      if (const std::optional<int64_t> condition = constant(op.operands[0]))
        return divides(*condition != 0 ? 1 : 2, divisor);
      return divides(1, divisor) && divides(2, divisor);
    default:
      return false;
  }
}

bool Prover::is_never_run(const ir::Operation& op) const {
  for (const ir::Operation* inner = &op; inner->parent; inner = inner->parent) {
    const ir::Operation& outer = *inner->parent;
    if (outer.code == OpCode::scf_for && trip_count(outer) == 0) return true;
    const auto condition =
        outer.code == OpCode::scf_if ? constant(outer.operands[0]) : std::nullopt;
    if (!condition) continue;
    const auto& skipped = outer.regions[*condition != 0 ? 1 : 0].ops;
    if (std::ranges::count(skipped, inner, &std::unique_ptr<ir::Operation>::get) > 0) return true;
  }
  return false;
}

}  // namespace plsim::sim::tpu
