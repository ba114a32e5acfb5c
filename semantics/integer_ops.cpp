#include "semantics/integer_ops.h"

#include <bit>
#include <type_traits>

#include "semantics/lanes.h"
#include "semantics/message.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;
using ir::OpCode;

// An integer type that is stored in U. Only a byte can have unused bits.
template <class U>
class Word {
 public:
  using Signed = std::make_signed_t<U>;
  // Wide enough that C++ does not promote it to a signed int.
  using Wide = std::common_type_t<U, uint32_t>;

  explicit Word(ElementType type) : unused_(8 * sizeof(U) - ir::bit_width(type)) {}

  int unused() const { return sizeof(U) == 1 ? unused_ : 0; }
  U bits() const { return 8 * sizeof(U) - unused(); }
  U wrap(Wide x) const { return x & (static_cast<U>(~U{0}) >> unused()); }
  Signed signed_value(U x) const { return static_cast<Signed>(x << unused()) >> unused(); }

 private:
  int unused_;
};

template <class U>
ElementwiseKernel extended_product_kernel(Word<U> word, bool is_signed) {
  using Double = std::conditional_t<sizeof(U) == 8, __uint128_t, uint64_t>;
  return [=](const void* const* operands, void* const* results, size_t count) {
    const auto extend = [&](const void* operand, size_t i) {
      const U x = static_cast<const U*>(operand)[i];
      return is_signed ? static_cast<Double>(word.signed_value(x)) : Double{x};
    };
    for (size_t i = 0; i < count; ++i) {
      const Double product = extend(operands[0], i) * extend(operands[1], i);
      static_cast<U*>(results[0])[i] = word.wrap(product);
      static_cast<U*>(results[1])[i] = word.wrap(product >> word.bits());
    }
  };
}

template <class U>
ElementwiseKernel integer_kernel_in(OpCode code, Word<U> w) {
  using Wide = typename Word<U>::Wide;
  const auto unary = [w](auto f) {
    return unary_kernel<U, U>([w, f](U a) { return w.wrap(f(a)); });
  };
  const auto binary = [w](auto f) {
    return binary_kernel<U, U>([w, f](U a, U b) { return w.wrap(f(a, b)); });
  };
  switch (code) {
    case OpCode::arith_addi:
      return binary([](Wide a, Wide b) { return a + b; });
    case OpCode::arith_subi:
      return binary([](Wide a, Wide b) { return a - b; });
    case OpCode::arith_muli:
      return binary([](Wide a, Wide b) { return a * b; });
    case OpCode::arith_mulsi_extended:
    case OpCode::arith_mului_extended:
      return extended_product_kernel(w, code == OpCode::arith_mulsi_extended);
    case OpCode::arith_divsi:
      return binary([w](Wide a, Wide b) -> Wide {
        if (b == 0) return ~Wide{0};
        return w.signed_value(b) == -1 ? -a : w.signed_value(a) / w.signed_value(b);
      });
    case OpCode::arith_divui:
      return binary([](Wide a, Wide b) { return b == 0 ? ~Wide{0} : a / b; });
    case OpCode::arith_remsi:
      return binary([w](Wide a, Wide b) -> Wide {
        if (b == 0) return a;
        return w.signed_value(b) == -1 ? 0 : w.signed_value(a) % w.signed_value(b);
      });
    case OpCode::arith_remui:
      return binary([](Wide a, Wide b) { return b == 0 ? a : a % b; });
    case OpCode::arith_andi:
      return binary([](U a, U b) { return a & b; });
    case OpCode::arith_ori:
      return binary([](U a, U b) { return a | b; });
    case OpCode::arith_xori:
      return binary([](U a, U b) { return a ^ b; });
    case OpCode::arith_shli:
      return binary([w](Wide a, U b) { return b < w.bits() ? a << b : 0; });
    case OpCode::arith_shrsi:
      return binary(
          [w](U a, U b) { return w.signed_value(a) >> (b < w.bits() ? b : w.bits() - 1); });
    case OpCode::arith_shrui:
      return binary([w](Wide a, U b) { return b < w.bits() ? a >> b : 0; });
    case OpCode::arith_maxsi:
      return binary([w](U a, U b) { return w.signed_value(a) > w.signed_value(b) ? a : b; });
    case OpCode::arith_maxui:
      return binary([](U a, U b) { return a > b ? a : b; });
    case OpCode::arith_minsi:
      return binary([w](U a, U b) { return w.signed_value(a) < w.signed_value(b) ? a : b; });
    case OpCode::arith_minui:
      return binary([](U a, U b) { return a < b ? a : b; });
    case OpCode::math_absi:
      return unary([w](Wide a) { return w.signed_value(a) < 0 ? -a : a; });
    case OpCode::math_ctlz:
      return unary([w](U a) { return std::countl_zero(a) - w.unused(); });
    case OpCode::math_ctpop:
      return unary([](U a) { return std::popcount(a); });
    default:
      throw BadInput(message("{} does not take integers", ir::info(code).name));
  }
}

}  // namespace

ElementwiseKernel integer_kernel(OpCode code, ElementType type) {
  return with_storage(type, [&]<class U>(U) { return integer_kernel_in(code, Word<U>(type)); });
}

ElementwiseKernel integer_compare_kernel(int64_t predicate, ElementType type) {
  // eq, ne, then lt, le, gt and ge: signed, and unsigned.
  if (predicate < 0 || predicate > 9) {
    throw BadInput(message("arith.cmpi has no predicate {}", predicate));
  }
  return with_storage(type, [&]<class U>(U) -> ElementwiseKernel {
    if (predicate < 2) {
      return binary_kernel<uint8_t, U>(
          [invert = static_cast<U>(predicate)](U a, U b) { return U{a == b} ^ invert; });
    }
    // All four are a < b, with the result inverted for le and ge. Flipping the sign bit turns
    // the signed order into the unsigned one, and flipping every bit reverses it.
    const int64_t relation = (predicate - 2) % 4;
    const U sign = predicate < 6 ? U{1} << (ir::bit_width(type) - 1) : 0;
    const U flip = relation == 1 || relation == 2 ? static_cast<U>(~sign) : sign;
    return binary_kernel<uint8_t, U>([flip, invert = static_cast<U>(relation % 2)](U a, U b) {
      return U{(a ^ flip) < (b ^ flip)} ^ invert;
    });
  });
}

ElementwiseKernel wrapping_count_kernel(bool up, ElementType type) {
  if (type != ElementType::kI32) {
    throw Unsupported(message("inc and dec take 32-bit integers, not {}", ir::name(type)));
  }
  return binary_kernel<uint32_t, uint32_t>([up](uint32_t count, uint32_t limit) {
    if (up) return count >= limit ? 0 : count + 1;
    return count == 0 || count > limit ? limit : count - 1;
  });
}

}  // namespace plsim::semantics
