#include "semantics/unspecified.h"

#include "semantics/formats.h"

namespace plsim::semantics {

OperandTest unspecified_operands(const Chip& chip, const ir::Operation& op) {
  using enum ir::OpCode;
  const ir::ElementType type = op.operand_type(0).element;
  const uint64_t width = ir::bit_width(type);
  const auto element = [type, bytes = ir::storage_bytes(type)](const void* operand, size_t i) {
    return load_bits(static_cast<const char*>(operand) + i * bytes, type);
  };
  // `is_suspect` gets the bits of the last operand, and only then `is_open` those of both.
  const auto any = [&](auto is_open, auto is_suspect) -> OperandTest {
    return [=](const void* first, const void* last, size_t count, bool is_last_uniform) {
      if (count == 0 || (is_last_uniform && !is_suspect(element(last, 0)))) return false;
      for (size_t i = 0; i < count; ++i) {
        const uint64_t right = element(last, i);
        if (is_suspect(right) && is_open(element(first, i), right)) return true;
      }
      return false;
    };
  };
  const auto always = [](uint64_t, uint64_t) { return true; };
  const auto is_zero = [](uint64_t bits) { return bits == 0; };
  const uint64_t minus_one = ~uint64_t{0} >> (64 - width), lowest = uint64_t{1} << (width - 1);
  switch (op.code) {
    case arith_divui:
    case arith_remui:
      return any(always, is_zero);
    case arith_divsi:
    case arith_remsi:
      return any([=](uint64_t left, uint64_t right) { return right == 0 || left == lowest; },
                 [=](uint64_t right) { return right == 0 || right == minus_one; });
    case arith_shli:
    case arith_shrsi:
    case arith_shrui:
      return any(always, [=](uint64_t right) { return right >= width; });
    case arith_negf:
      return chip.is_tpu() ? any(always, is_zero) : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace plsim::semantics
