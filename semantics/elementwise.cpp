#include "semantics/elementwise.h"

#include "semantics/conversion.h"
#include "semantics/elementary.h"
#include "semantics/float_ops.h"
#include "semantics/integer_ops.h"
#include "semantics/message.h"
#include "semantics/narrowing_ops.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;
using ir::OpCode;

ElementType type_attribute(const ir::Operation& op, std::string_view name) {
  const ir::Attribute& attribute = op.at(name);
  if (attribute.kind != ir::Attribute::Kind::kType || !attribute.type) {
    throw BadInput(message("{} of {} must be a type", name, op.name));
  }
  return attribute.type->element;
}

std::optional<Rounding> rounding_attribute(const ir::Operation& op) {
  const ir::Attribute* attribute = op.find("roundingmode");
  if (attribute == nullptr) return std::nullopt;
  // Rounding is numbered as MLIR's arith::RoundingMode.
  const int64_t mode = attribute->as_int();
  if (mode < 0 || mode > static_cast<int64_t>(Rounding::kNearestAway)) {
    throw BadInput(message("{} has no rounding mode {}", op.name, mode));
  }
  return static_cast<Rounding>(mode);
}

void require(bool holds, const ir::Operation& op, std::string_view demand) {
  if (!holds) throw BadInput(message("{} needs {}", op.name, demand));
}

ElementwiseKernel same_type_kernel(const Chip& chip, OpCode code, ElementType type,
                                   bool approximate) {
  if (!ir::is_float(type)) return integer_kernel(code, type);
  if (ElementwiseKernel kernel = float_kernel(chip, code, type)) return kernel;
  return elementary_kernel(chip, code, type, approximate);
}

}  // namespace

bool is_approximate(const ir::Operation& op) {
  const ir::Attribute* flags = op.find("fastmath");
  if (flags == nullptr) return false;
  return flags->as_text() == "fast" || flags->as_text().find("afn") != std::string_view::npos;
}

ElementwiseKernel arithmetic_kernel(const Chip& chip, OpCode code, ElementType type) {
  return same_type_kernel(chip, code, type, false);
}

ElementwiseKernel elementwise_kernel(const Chip& chip, const ir::Operation& op) {
  require(ir::is_elementwise(op.code) && !op.operands.empty(), op, "elementwise operands");
  const ElementType from = op.operand_type(0).element;
  const ElementType to = op.result_type().element;
  switch (op.code) {
    case OpCode::arith_cmpf:
      return float_compare_kernel(chip, op.at("predicate").as_int(), from);
    case OpCode::arith_cmpi:
      return integer_compare_kernel(op.at("predicate").as_int(), from);
    case OpCode::arith_extf:
    case OpCode::arith_truncf:
      return float_to_float_kernel(chip, from, to, rounding_attribute(op));
    case OpCode::arith_extsi:
    case OpCode::arith_extui:
    case OpCode::arith_trunci:
    case OpCode::arith_index_cast:
      return integer_to_integer_kernel(from, to, op.code != OpCode::arith_extui);
    case OpCode::arith_sitofp:
    case OpCode::arith_uitofp:
      return integer_to_float_kernel(chip, from, to, op.code == OpCode::arith_sitofp);
    case OpCode::arith_fptosi:
    case OpCode::arith_fptoui:
      return float_to_integer_kernel(chip, from, to, op.code == OpCode::arith_fptosi);
    case OpCode::tpu_weird:
      return not_finite_kernel(from);
    case OpCode::tpu_reduce_precision:
      return reduce_precision_kernel(from, op.at("exponent_bits").as_int(),
                                     op.at("mantissa_bits").as_int());
    case OpCode::tpu_stochastic_convert:
      require(from == ElementType::kF32 && op.operand_type(1).element == ElementType::kI32, op,
              "f32 values and 32 random bits for each");
      return stochastic_convert_kernel(chip, to);
    case OpCode::tpu_pack_elementwise:
      for (const ir::Value* operand : op.operands) {
        require(operand->type.element == from && ir::bit_width(from) == ir::bit_width(to), op,
                "operands of one type, as wide as its result");
      }
      return pack_kernel(chip, from, type_attribute(op, "target_type"), op.operands.size());
    case OpCode::tpu_unpack_elementwise:
      require(ir::bit_width(from) == ir::bit_width(to), op, "an operand as wide as its result");
      return unpack_kernel(chip, type_attribute(op, "source_type"), to, op.at("index").as_int());
    default:
      return same_type_kernel(chip, op.code, from, is_approximate(op));
  }
}

}  // namespace plsim::semantics
