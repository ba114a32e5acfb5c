#include "semantics/elementary.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "semantics/conversion.h"
#include "semantics/float_lanes.h"
#include "semantics/lanes.h"
#include "semantics/message.h"

// Every function works in double on an argument that is an f32, with series that are cut off at a
// relative error near 2^-36, and is rounded to f32 once at the end.

namespace plsim::semantics {
namespace {

using ir::ElementType;
using ir::OpCode;
using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <size_t kTerms, class Coefficient>
constexpr std::array<double, kTerms> series(Coefficient coefficient) {
  std::array<double, kTerms> terms{};
  for (size_t i = 0; i < kTerms; ++i) terms[i] = coefficient(static_cast<int>(i));
  return terms;
}

constexpr double factorial(int n) { return n <= 1 ? 1 : n * factorial(n - 1); }
constexpr double alternating(int n) { return n % 2 == 0 ? 1 : -1; }

constexpr auto kExpm1OverX = series<9>([](int i) { return 1 / factorial(i + 1); });
constexpr auto kAtanhOverX = series<9>([](int i) { return 1.0 / (2 * i + 1); });
constexpr auto kSinOverX = series<7>([](int i) { return alternating(i) / factorial(2 * i + 1); });
constexpr auto kCos = series<7>([](int i) { return alternating(i) / factorial(2 * i); });
// erf(x) = x exp(-x^2) P(x^2), whose terms are all positive: 2^(i+1) / (sqrt(pi) (2i+1)!!).
constexpr auto kErf = series<52>([](int i) {
  double coefficient = 2 * std::numbers::inv_sqrtpi;
  for (int j = 1; j <= i; ++j) coefficient *= 2.0 / (2 * j + 1);
  return coefficient;
});

// Even and odd terms make two chains, which a processor can work on at once.
template <size_t kTerms>
PLSIM_INLINE inline double polynomial(const std::array<double, kTerms>& terms, double x) {
  const double square = x * x;
  double last = terms[kTerms - 1];
  double other = terms[kTerms - 2];
#pragma GCC unroll 32
  for (size_t i = 3; i <= kTerms; i += 2) {
    last = last * square + terms[kTerms - i];
    if (i < kTerms) other = other * square + terms[kTerms - i - 1];
  }
  return kTerms % 2 == 1 ? last + x * other : other + x * last;
}

// 2^x = scale * (1 + rest), for x held to a range beyond which every f32 result is the same.
struct Exponential {
  double scale, rest;
};

PLSIM_INLINE inline Exponential split_exp2(double x) {
  // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
  constexpr double kShifter = 0x1.8p52 + 1023;
  const double above = x < -200 ? -200 : x;
  const double held = above > 200 ? 200 : above;
  const double shifted = held + kShifter;
  const double r = (held - (shifted - kShifter)) * ln2;
  return {from_bits(bits_of(shifted) << 52), r * polynomial(kExpm1OverX, r)};
}

PLSIM_INLINE inline double exp2(double x) {
  const Exponential e = split_exp2(x);
  return e.scale * (1 + e.rest);
}

PLSIM_INLINE inline double exp(double x) { return exp2(x * log2e); }

PLSIM_INLINE inline double tanh(double x) {
  const Exponential e = split_exp2(2 * log2e * std::abs(x));
  const double expm1 = e.scale * e.rest + (e.scale - 1);
  return std::copysign(expm1 / (expm1 + 2), x);
}

PLSIM_INLINE inline double erf(double x) {
  const double magnitude = std::abs(x);
  const double square = magnitude * magnitude;
  const double value = magnitude * exp(-square) * polynomial(kErf, square);
  return std::copysign(magnitude >= 4 ? 1 : value, x);
}

PLSIM_INLINE inline double log2(double x) {
  // x = 2^exponent * m, with m between sqrt(1/2) and sqrt(2).
  constexpr auto kOne = std::bit_cast<uint64_t>(1.0);
  constexpr auto kRootOfHalf = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  const uint64_t biased = (bits_of(x) + (kOne - kRootOfHalf)) >> 52;
  const double m = from_bits(bits_of(x) - (biased << 52) + kOne);
  const double exponent = from_bits(bits_of(0x1p52) | biased) - (0x1p52 + 1023);
  const double s = (m - 1) / (m + 1);
  const double value = exponent + 2 * log2e * s * polynomial(kAtanhOverX, s * s);
  const double not_positive = x == 0 ? -kInfinity : kNan;
  return x > 0 ? (x < kInfinity ? value : x) : not_positive;
}

PLSIM_INLINE inline double log1p(double x) {
  // Above this size, 1 + x keeps every bit of x that matters.
  const double large = log2(1 + x) * ln2;
  return std::abs(x) < 0x1p-26 ? x : large;
}

double pow(double x, double y) {
  if (y == 0 || x == 1 || (x == -1 && std::isinf(y))) return 1;
  const bool is_whole = std::floor(y) == y;
  if (x < 0 && std::isfinite(x) && !is_whole) return kNan;
  const double magnitude = exp2(y * log2(std::abs(x)));
  const bool is_odd = is_whole && std::floor(y / 2) != y / 2;
  return is_odd ? std::copysign(magnitude, x) : magnitude;
}

// x = (quadrant + 4n) * pi/2 + rest, with |rest| at most pi/4.
struct Angle {
  unsigned quadrant;
  double rest;
};

Angle reduce_angle(float magnitude) {
  if (magnitude < 0.75F) return {0, magnitude};
  if (!std::isfinite(magnitude)) return {0, kNan};
  // The binary digits of 2/pi, after 64 zeros. Those that would give whole turns are skipped.
  constexpr uint64_t kTwoOverPi[] = {0, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041,
                                     0xFE5163ABDEBBC561};
  const uint64_t significand = (bits_of(magnitude) & 0x7FFFFF) | 0x800000;
  const int skipped = static_cast<int>(bits_of(magnitude) >> 23) - 150 + 62;
  const uint64_t* words = kTwoOverPi + skipped / 64;
  const int shift = skipped % 64;
  const __uint128_t digits =
      (__uint128_t{words[0]} << 64 | words[1]) << shift | __uint128_t{words[2]} << shift >> 64;
  const __uint128_t turns = digits * significand;
  const auto quadrant = static_cast<unsigned>((turns + (__uint128_t{1} << 125)) >> 126);
  const auto high = static_cast<int64_t>(turns >> 62);
  const auto low = static_cast<int64_t>(static_cast<uint64_t>(turns) << 2 >> 11);
  const double fraction = static_cast<double>(high) * 0x1p-64 + static_cast<double>(low) * 0x1p-117;
  return {quadrant, fraction * (pi / 2)};
}

double sine(Angle angle, unsigned quarter_turns) {
  const unsigned quadrant = angle.quadrant + quarter_turns;
  const double square = angle.rest * angle.rest;
  const double value =
      quadrant % 2 == 0 ? angle.rest * polynomial(kSinOverX, square) : polynomial(kCos, square);
  return quadrant % 4 < 2 ? value : -value;
}

double sin(float x) { return sine(reduce_angle(std::abs(x)), std::signbit(x) ? 2 : 0); }
double cos(float x) { return sine(reduce_angle(std::abs(x)), 1); }

double atan2(double y, double x) {
  if (std::isnan(x) || std::isnan(y)) return kNan;
  const double low = std::min(std::abs(x), std::abs(y));
  const double high = std::max(std::abs(x), std::abs(y));
  double tangent = high == 0 ? 0 : (low == high ? 1 : low / high);
  // Halving the angle twice makes the series short.
  for (int i = 0; i < 2; ++i) tangent /= 1 + std::sqrt(1 + tangent * tangent);
  double angle = 4 * tangent * polynomial(kAtanhOverX, -tangent * tangent);
  if (std::abs(y) > std::abs(x)) angle = pi / 2 - angle;
  return std::copysign(std::signbit(x) ? pi - angle : angle, y);
}

// A kernel keeps a row's maximum or sum in all lanes of a register. Each is then computed once.
template <class Lane>
ElementwiseKernel once_for_equal_lanes(Lane lane) {
  return [lane](const void* const* operands, void* const* results, size_t count) {
    constexpr size_t kLanes = 128;
    const auto* in = static_cast<const float*>(operands[0]);
    auto* out = static_cast<float*>(results[0]);
    size_t done = 0;
    for (; done + kLanes <= count; done += kLanes) {
      // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it is the bits that must be equal
      if (std::memcmp(in + done, in + done + 1, (kLanes - 1) * sizeof(float)) != 0) break;
      map_lanes([value = lane(in[done])] { return value; }, kLanes, out + done);
    }
    map_lanes(lane, count - done, out + done, in + done);
  };
}

}  // namespace

ElementwiseKernel elementary_kernel(const Chip& chip, OpCode code, ElementType type,
                                    bool approximate) {
  if (type == ElementType::kF64) {
    throw Unsupported(message("{} has no model for f64", ir::info(code).name));
  }
  const FloatRules& rules = chip.numerics.floats;
  // Mosaic GPU builds these four from ex2.approx.ftz and lg2.approx.ftz.
  const bool uses_base_two = approximate && !chip.is_tpu() &&
                             (code == OpCode::math_exp || code == OpCode::math_exp2 ||
                              code == OpCode::math_log || code == OpCode::math_log2);
  FloatRules inner = rules;
  inner.flushes_subnormals |= uses_base_two;
  const FloatUnit<float> unit(inner);

  const auto unary = [&](auto f) {
    const auto lane = [unit, f](float a) PLSIM_INLINE {
      return unit.result(static_cast<float>(f(unit.operand(a))));
    };
    return through_f32(rules, once_for_equal_lanes(lane), 1, type, type);
  };
  const auto binary = [&](double (*f)(double, double)) {
    const auto lane = [unit, f](float a, float b) {
      return unit.result(static_cast<float>(f(unit.operand(a), unit.operand(b))));
    };
    return through_f32(rules, binary_kernel<float, float>(lane), 2, type, type);
  };
  switch (code) {
    case OpCode::math_exp:
      if (!uses_base_two) return unary([](float x) PLSIM_INLINE { return exp(x); });
      return unary([](float x) PLSIM_INLINE { return exp2(x * static_cast<float>(log2e)); });
    case OpCode::math_exp2:
      return unary([](float x) PLSIM_INLINE { return exp2(x); });
    case OpCode::math_log:
      if (!uses_base_two) return unary([](float x) PLSIM_INLINE { return log2(x) * ln2; });
      return unary([](float x) PLSIM_INLINE {
        return static_cast<float>(log2(x)) * static_cast<float>(ln2);
      });
    case OpCode::math_log1p:
      return unary([](float x) PLSIM_INLINE { return log1p(x); });
    case OpCode::math_log2:
      return unary([](float x) PLSIM_INLINE { return log2(x); });
    case OpCode::math_powf:
      return binary(pow);
    case OpCode::math_sin:
      return unary(sin);
    case OpCode::math_cos:
      return unary(cos);
    case OpCode::math_tan:
      return unary([](float x) { return sin(x) / cos(x); });
    case OpCode::math_atan2:
      return binary(atan2);
    case OpCode::math_tanh:
      return unary([](float x) PLSIM_INLINE { return tanh(x); });
    case OpCode::math_erf:
      return unary([](float x) PLSIM_INLINE { return erf(x); });
    case OpCode::tpu_logistic:
      return unary([](float x) PLSIM_INLINE { return 1 / (1 + exp(-x)); });
    default:
      throw BadInput(message("{} does not take floats", ir::info(code).name));
  }
}

}  // namespace plsim::semantics
