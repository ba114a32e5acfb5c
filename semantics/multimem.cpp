#include "semantics/multimem.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "semantics/conversion.h"
#include "semantics/float_lanes.h"
#include "semantics/formats.h"
#include "semantics/message.h"
#include "semantics/scratch.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The exact sum of finite f32 values, rounded to odd: rounding that to a narrower type is the same
// as rounding the exact sum. The sum is held as doubles that do not overlap (Shewchuk, 1997).
double exact_sum(std::span<const double> terms) {
  // Each part has a bit of its own, and sums of f32 values span fewer bits than this.
  std::array<double, 384> parts;
  size_t count = 0;
  const auto add = [](double& sum, double term) {
    const double before = sum;
    sum += term;
    const double taken = sum - before;
    return (before - (sum - taken)) + (term - taken);
  };
  for (double sum : terms) {
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
      const double error = add(sum, parts[i]);
      if (error != 0) parts[kept++] = error;
    }
    parts[kept] = sum;
    count = kept + 1;
  }
  double sum = -0.0;
  double error = 0;
  while (count > 0 && error == 0) error = add(sum, parts[--count]);
  const auto bits = std::bit_cast<uint64_t>(sum);
  if (error == 0 || bits % 2 == 1) return sum;
  return std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

// What a sum's terms say about its partial sums, in any order.
struct Terms {
  double plain = -0.0;    // the sum of the finite terms, in f64
  double positive = 0;    // the sum of the finite terms above zero
  double negative = 0;    // and of the magnitudes of those below
  double not_finite = 0;  // the sum of the others
  int nonzero = 0;
  int lowest_bit = 200;  // every finite term is a multiple of 2 to this power

  explicit Terms(std::span<const double> terms) {
    for (double term : terms) {
      nonzero += term != 0 ? 1 : 0;
      if (!std::isfinite(term)) {
        not_finite += term;
        continue;
      }
      plain += term;
      positive += (std::abs(term) + term) / 2;
      negative += (std::abs(term) - term) / 2;
      if (term == 0) continue;
      const int zeros = std::countr_zero(std::bit_cast<uint64_t>(term) | uint64_t{1} << 52);
      lowest_bit = std::min(lowest_bit, exponent_of(term) - 52 + zeros);
    }
  }

  // The exact sum, or a value that rounds to a narrower type as it does.
  double sum(std::span<const double> terms) const {
    if (not_finite != 0) return not_finite;
    const bool fits_f64 = positive + negative < power_of_two(lowest_bit + 52);
    return fits_f64 ? plain : exact_sum(terms);
  }

  // Whether every partial sum is a normal value or zero, with no rounding.
  bool is_exact(const FloatFormat& format, double largest) const {
    return not_finite == 0 && lowest_bit >= format.min_exponent &&
           std::max(positive, negative) <=
               std::min(largest, power_of_two(lowest_bit + format.fraction_bits + 1));
  }

  // Whether there is one addition at most, or no partial sum needs rounding.
  bool any_order_agrees(const FloatFormat& format, double largest) const {
    if (nonzero <= 2 || std::isnan(not_finite)) return true;
    const double reach = std::max(positive, negative);
    return reach <= std::min(largest, power_of_two(lowest_bit + format.fraction_bits + 1));
  }
};

double largest_value(ElementType type) { return decode(type, float_format(type).largest); }

// Long enough for the host to prefetch from many devices. The first chunk is short, since it mostly
// settles that the order matters.
constexpr size_t kChunk = 1024, kFirstChunk = 64;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// An f32 that rounds to the same result as `sum`: one that is rounded again is rounded to odd.
PLSIM_INLINE inline float stand_in(double sum, int fraction_bits) {
  const uint32_t rounds_again = fraction_bits < 23 ? 1 : 0;
  const auto nearest = static_cast<float>(sum);
  const uint32_t is_inexact = nearest != sum ? rounds_again : 0;
  const uint32_t went_up = std::abs(nearest) > std::abs(sum) ? rounds_again : 0;
  return from_bits((bits_of(nearest) - went_up) | is_inexact);
}

// Gives a stand-in for each of a chunk of sums, or NaN where only Terms can tell. A sum is exact
// in f64 if the exponents of its terms lie close together.
struct SumLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static void run(const float* const* copies, size_t terms, size_t count,
                               int fraction_bits, float* __restrict sums) {
    alignas(64) double plain[kChunk];
    alignas(64) uint32_t largest[kChunk], below_least[kChunk];
    std::fill_n(largest, count, 0);
    std::fill_n(plain, count, -0.0);
    std::fill_n(below_least, count, ~0U);
    const auto add = [&](auto... arrays) PLSIM_INLINE {
      for (size_t i = 0; i < count; ++i) {
        plain[i] = (plain[i] + ... + arrays[i]);
        uint32_t high = largest[i], low = below_least[i];
        const auto note = [&](uint32_t size) PLSIM_INLINE {
          high = size > high ? size : high;
          low = size - 1 < low ? size - 1 : low;
        };
        (note(bits_of(arrays[i]) & ~kF32Sign), ...);
        largest[i] = high;
        below_least[i] = low;
      }
    };
    for (size_t term = 0; term < terms / 4 * 4; term += 4)
      add(copies[term], copies[term + 1], copies[term + 2], copies[term + 3]);
    for (size_t term = terms / 4 * 4; term < terms; ++term) add(copies[term]);

    const auto carries = static_cast<uint32_t>(std::bit_width(terms));
    for (size_t i = 0; i < count; ++i) {
      const uint32_t top = (largest[i] >> 23) + carries;
      const bool is_plain = (top < 254) & (top + fraction_bits < ((below_least[i] + 1) >> 23) + 53);
      sums[i] = is_plain ? stand_in(plain[i], fraction_bits) : kNan;
    }
  }
};

// A slower SumLoop, which also returns whether the sums that it gives are exact in any order.
struct JudgingSumLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static bool run(const float* const* copies, size_t terms, size_t count,
                               int fraction_bits, double smallest, double largest,
                               float* __restrict sums) {
    alignas(64) double plain[kChunk], magnitudes[kChunk];
    alignas(64) uint32_t below_lowest[kChunk];
    std::fill_n(plain, count, -0.0);
    std::fill_n(magnitudes, count, 0);
    std::fill_n(below_lowest, count, bits_of(0x1p127F) - 1);
    for (size_t term = 0; term < terms; ++term) {
      const float* __restrict values = copies[term];
      for (size_t i = 0; i < count; ++i) {
        const float size = std::abs(values[i]);
        const uint32_t bits = bits_of(size);
        const float last = size - from_bits((bits & 0x7FFFFF) == 0 ? 0 : bits & (bits - 1));
        plain[i] += values[i];
        magnitudes[i] += size;
        // Without its sign, a float orders as its bits do; the zero wraps around to the top.
        below_lowest[i] = std::min(below_lowest[i], bits_of(last) - 1);
      }
    }
    const double exact_units = power_of_two(fraction_bits + 1);
    int32_t differs = 0;
    for (size_t i = 0; i < count; ++i) {
      const double lowest_bit = from_bits(below_lowest[i] + 1);
      const bool is_plain = (magnitudes[i] < lowest_bit * 0x1p52) & (magnitudes[i] < 0x1p127);
      const double reach = (magnitudes[i] + std::abs(plain[i])) / 2;
      const bool rounds = (reach > largest) | (reach > lowest_bit * exact_units);
      differs |= is_plain & (rounds | (lowest_bit < smallest));
      sums[i] = is_plain ? stand_in(plain[i], fraction_bits) : kNan;
    }
    return differs == 0;
  }
};

MultimemKernel float_sum_kernel(const FloatRules& rules, ElementType type, bool is_reference) {
  const FloatFormat& format = float_format(type);
  const double largest = largest_value(type);
  const size_t bytes = ir::storage_bytes(type);
  return [=](std::span<const void* const> copies, void* result, size_t count) {
    thread_local Scratch<float> widened;
    thread_local Scratch<const float*> starts;
    thread_local Scratch<double> gathered;
    float* room = widened.take(copies.size() * kChunk);
    const float** values = starts.take(copies.size());
    const std::span<double> terms(gathered.take(copies.size()), copies.size());
    bool agrees = true;
    for (size_t begin = 0, size = 0; begin < count; begin += size) {
      size = std::min(begin == 0 ? kFirstChunk : kChunk, count - begin);
      char* out = static_cast<char*>(result) + begin * bytes;
      for (size_t copy = 0; copy < copies.size(); ++copy) {
        const void* source = static_cast<const char*>(copies[copy]) + begin * bytes;
        if (bytes < 4) widen(type, source, room + copy * kChunk, size);
        values[copy] = bytes < 4 ? room + copy * kChunk : static_cast<const float*>(source);
      }
      alignas(64) float sums[kChunk];
      if (is_reference) {
        std::fill_n(sums, size, kNan);
      } else if (agrees) {
        agrees = run_vectorised<JudgingSumLoop>(values, copies.size(), size, format.fraction_bits,
                                                power_of_two(format.min_exponent), largest, sums);
      } else {
        run_vectorised<SumLoop>(values, copies.size(), size, format.fraction_bits, sums);
      }
      narrow(rules, type, sums, out, size);
      int left = 0;
      for (size_t i = 0; i < size; ++i) left += std::isnan(sums[i]) ? 1 : 0;
      for (size_t i = 0; left > 0 && i < size; ++i) {
        if (!std::isnan(sums[i])) continue;
        for (size_t copy = 0; copy < copies.size(); ++copy) terms[copy] = values[copy][i];
        const Terms summary(terms);
        agrees = agrees && summary.is_exact(format, largest);
        store_bits(out + i * bytes, type, narrow_one(rules, type, summary.sum(terms)));
      }
    }
    return agrees;
  };
}

// Of a float minimum or maximum: whether it meets no NaN, subnormal or negative zero.
bool are_ordinary(ElementType type, std::span<const void* const> copies, size_t count) {
  const double smallest = power_of_two(float_format(type).min_exponent);
  for (const void* copy : copies) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t bits =
          load_bits(static_cast<const char*>(copy) + i * ir::storage_bytes(type), type);
      if (bits != 0 && !std::isgreaterequal(std::abs(decode(type, bits)), smallest)) return false;
    }
  }
  return true;
}

bool has_instruction(const Chip& chip, Combiner combiner, ElementType type) {
  if (chip.is_tpu() || combiner == Combiner::kMul || combiner > Combiner::kXor) return false;
  switch (type) {
    case ElementType::kI32:
    case ElementType::kI64:
    case ElementType::kF16:
    case ElementType::kBF16:
      return true;
    case ElementType::kF32:
      return combiner == Combiner::kAdd;
    case ElementType::kF8E4M3FN:
    case ElementType::kF8E5M2:
      return chip.numerics.has_fp8_multimem;
    default:
      return false;
  }
}

}  // namespace

MultimemKernel multimem_kernel(const Chip& chip, Combiner combiner, ElementType type) {
  if (!has_instruction(chip, combiner, type)) {
    throw Unsupported(message("no multimem reduction '{}' of {} on {}", name(combiner),
                              ir::name(type), chip.name));
  }
  if (combiner == Combiner::kAdd && ir::is_float(type)) {
    return float_sum_kernel(chip.numerics.floats, type, false);
  }
  return [type, combine = atomic_kernel(chip, combiner, type), bytes = ir::storage_bytes(type)](
             std::span<const void* const> copies, void* result, size_t count) {
    if (copies.empty()) throw BadInput("a multimem reduction needs at least one device");
    std::copy_n(static_cast<const char*>(copies[0]), count * bytes, static_cast<char*>(result));
    for (const void* copy : copies.subspan(1)) combine(result, copy, count);
    return !ir::is_float(type) || are_ordinary(type, copies, count);
  };
}

MultimemKernel reference_multimem_sum(const Chip& chip, ElementType type) {
  return float_sum_kernel(chip.numerics.floats, type, true);
}

Interval sum_bounds(ElementType type, std::span<const double> terms) {
  const FloatFormat& format = float_format(type);
  if (type == ElementType::kF64 || format.sign == 0) {
    throw Unsupported(message("no model for sums of {}", ir::name(type)));
  }
  const Terms summary(terms);
  if (summary.not_finite != 0) return {summary.not_finite, summary.not_finite};
  const double sum = summary.sum(terms);
  const double largest = largest_value(type);
  const auto rounded = [type](double value, Rounding rounding) {
    return decode(type, encode(type, value, rounding, true));
  };
  if (summary.any_order_agrees(format, largest) && std::abs(sum) <= largest) {
    const double only = rounded(sum, Rounding::kNearestEven);
    return {only, only};
  }
  // Each addition errs by at most half a unit of the largest partial sum that could arise by then.
  // The slack covers the rounding of these doubles themselves.
  constexpr double kSlack = 1 + 0x1p-20;
  const double reach = std::max(summary.positive, summary.negative) * kSlack;
  double error = 0;
  for (int addition = 1; addition < summary.nonzero && error < largest; ++addition) {
    const int exponent = std::max(exponent_of(reach + error), format.min_exponent);
    error += power_of_two(exponent - format.fraction_bits - 1) * kSlack;
  }
  const bool may_rise = summary.positive + error > largest;
  const bool may_fall = summary.negative + error > largest;
  // Where sums saturate, an overflow one way also pulls the result the other way.
  if (may_rise || may_fall) return {-kInfinity, kInfinity};
  return {rounded(sum - error, Rounding::kUp), rounded(sum + error, Rounding::kDown)};
}

}  // namespace plsim::semantics
