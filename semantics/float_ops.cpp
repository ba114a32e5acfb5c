#include "semantics/float_ops.h"

#include <cmath>
#include <limits>

#include "semantics/conversion.h"
#include "semantics/float_lanes.h"
#include "semantics/formats.h"
#include "semantics/lanes.h"
#include "semantics/message.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;
using ir::OpCode;

// These two put -0 below +0, and give `b` if either is NaN.
template <class T>
PLSIM_INLINE inline T larger(T a, T b) {
  return a == b ? from_bits(bits_of(a) & bits_of(b)) : (a > b ? a : b);
}

template <class T>
PLSIM_INLINE inline T smaller(T a, T b) {
  return a == b ? from_bits(bits_of(a) | bits_of(b)) : (a < b ? a : b);
}

// Adding 2^(fraction bits) leaves no room for a fraction. Unlike the library's functions, this
// vectorises at every level.
template <class T>
PLSIM_INLINE inline T round_even(T x) {
  constexpr T kNoFraction = 1 / std::numeric_limits<T>::epsilon();
  const T magnitude = std::abs(x);
  return magnitude < kNoFraction ? std::copysign(magnitude + kNoFraction - kNoFraction, x) : x;
}

template <class T>
PLSIM_INLINE inline T round_down(T x) {
  const T nearest = round_even(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <class T>
PLSIM_INLINE inline T round_away(T x) {
  const T magnitude = std::abs(x);
  const T below = round_down(magnitude);
  return std::copysign(magnitude - below >= T{0.5} ? below + 1 : below, x);
}

template <class T>
ElementwiseKernel ieee_kernel(const Chip& chip, OpCode code, ElementType type) {
  const FloatRules& rules = chip.numerics.floats;
  const FloatUnit<T> unit(rules);
  const auto unary = [&](auto f) {
    const auto lane = [unit, f](T a) PLSIM_INLINE { return unit.result(f(unit.operand(a))); };
    return through_f32(rules, unary_kernel<T, T>(lane), 1, type, type);
  };
  const auto binary = [&](auto f) {
    const auto lane = [unit, f](T a, T b)
                          PLSIM_INLINE { return unit.result(f(unit.operand(a), unit.operand(b))); };
    return through_f32(rules, binary_kernel<T, T>(lane), 2, type, type);
  };
  switch (code) {
    case OpCode::arith_addf:
      return binary([](T a, T b) { return a + b; });
    case OpCode::arith_subf:
      return binary([](T a, T b) { return a - b; });
    case OpCode::arith_mulf:
      return binary([](T a, T b) { return a * b; });
    case OpCode::arith_divf:
      return binary([](T a, T b) { return a / b; });
    case OpCode::arith_remf:
      // The remainder is always exact, so no libm can differ on it.
      return binary([](T a, T b) { return std::fmod(a, b); });
    case OpCode::arith_negf:
      // A TPU subtracts from +0, which leaves +0 as it is.
      return unary([zero = chip.is_tpu() ? T{0} : -T{0}](T a) { return zero - a; });
    case OpCode::arith_maximumf:
      return binary([](T a, T b) { return std::isnan(a) ? a : larger(a, b); });
    case OpCode::arith_minimumf:
      return binary([](T a, T b) { return std::isnan(a) ? a : smaller(a, b); });
    case OpCode::arith_maxnumf:
      return binary([](T a, T b) { return std::isnan(b) ? a : larger(a, b); });
    case OpCode::arith_minnumf:
      return binary([](T a, T b) { return std::isnan(b) ? a : smaller(a, b); });
    case OpCode::math_ceil:
      return unary([](T a) { return std::copysign(round_down(-a), a); });
    case OpCode::math_floor:
      return unary([](T a) { return round_down(a); });
    case OpCode::math_round:
      return unary([](T a) { return round_away(a); });
    case OpCode::math_roundeven:
      return unary([](T a) { return round_even(a); });
    case OpCode::math_sqrt:
      return unary([](T a) { return std::sqrt(a); });
    case OpCode::math_rsqrt:
      return unary([](double a) { return static_cast<T>(1 / std::sqrt(a)); });
    case OpCode::tpu_reciprocal:
      return unary([](T a) { return 1 / a; });
    default:
      return nullptr;
  }
}

// These touch nothing but the sign bit, so subnormals and payloads survive.
template <class U>
ElementwiseKernel sign_kernel(OpCode code, const FloatFormat& format) {
  // Where the bits of -0 mean NaN, a zero magnitude has no sign to change.
  const auto set_sign = [sign = static_cast<U>(format.sign),
                         keeps_zero = !format.has_negative_zero()](U a, U b) -> U {
    const U magnitude = a & ~sign;
    return sizeof(U) == 1 && keeps_zero && magnitude == 0 ? a : magnitude | (b & sign);
  };
  if (code == OpCode::math_copysign) return binary_kernel<U, U>(set_sign);
  return unary_kernel<U, U>([set_sign](U a) { return set_sign(a, 0); });
}

enum Outcome : uint32_t { kEqual = 1, kGreater = 2, kLess = 4, kUnordered = 8 };

// The predicates from `false` to `ord` are numbered as their sets of outcomes. The six that also
// hold for NaN follow, then `uno` and `true`.
uint32_t accepted_outcomes(int64_t predicate) {
  if (predicate < 0 || predicate > 15) {
    throw BadInput(message("arith.cmpf has no predicate {}", predicate));
  }
  if (predicate == 14) return kUnordered;
  return predicate < 8 || predicate == 15 ? predicate : predicate + 1;
}

template <class T>
ElementwiseKernel compare_kernel(const FloatRules& rules, uint32_t accepted) {
  return binary_kernel<uint8_t, T>([unit = FloatUnit<T>(rules), accepted](T x, T y) PLSIM_INLINE {
    const T a = unit.operand(x);
    const T b = unit.operand(y);
    const uint32_t unequal = a > b ? kGreater : (a < b ? kLess : kUnordered);
    return ((a == b ? kEqual : unequal) & accepted) != 0;
  });
}

}  // namespace

ElementwiseKernel float_kernel(const Chip& chip, OpCode code, ElementType type) {
  if (code == OpCode::math_absf || code == OpCode::math_copysign) {
    return with_storage(type, [&]<class U>(U) { return sign_kernel<U>(code, float_format(type)); });
  }
  // f32 has more than twice the bits of any narrower type, so rounding twice does no harm.
  return type == ElementType::kF64 ? ieee_kernel<double>(chip, code, type)
                                   : ieee_kernel<float>(chip, code, type);
}

ElementwiseKernel float_compare_kernel(const Chip& chip, int64_t predicate, ElementType type) {
  const FloatRules& rules = chip.numerics.floats;
  uint32_t accepted = accepted_outcomes(predicate);
  // JAX emits "ordered and not equal" for `!=`, which the TPU compiler lowers to "not equal".
  if (chip.is_tpu() && accepted == (kLess | kGreater)) accepted |= kUnordered;
  if (type == ElementType::kF64) return compare_kernel<double>(rules, accepted);
  return through_f32(rules, compare_kernel<float>(rules, accepted), 2, type, ElementType::kI1);
}

ElementwiseKernel not_finite_kernel(ElementType type) {
  const auto lane = [](auto x) { return !std::isfinite(x); };
  if (type == ElementType::kF64) return unary_kernel<uint8_t, double>(lane);
  return through_f32({}, unary_kernel<uint8_t, float>(lane), 1, type, ElementType::kI1);
}

}  // namespace plsim::semantics
