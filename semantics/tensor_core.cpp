#include "semantics/tensor_core.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "semantics/conversion.h"
#include "semantics/float_lanes.h"
#include "semantics/formats.h"
#include "semantics/matmul_operands.h"
#include "semantics/scratch.h"
#include "semantics/simd.h"
#include "semantics/tensor_core_model.h"

// Operands have at most 11 significant bits, so their products are exact in f32, and scaling one
// and converting it to an integer cuts it just as the hardware does. That holds while exponents are
// moderate. The few outputs for which they are not, infinities and NaN among them, are handed to
// the scalar model.

namespace plsim::semantics {
namespace {

// The outputs that are computed together.
constexpr int64_t kRows = 16;
constexpr int64_t kColumns = 32;

// A product that underflows f32 is less than one unit of a block aligned to kLowest.
constexpr int32_t kLowest = -100;
constexpr int32_t kHighest = 120;
// Stand-ins for exponents: any sum with kZero is negligible, unless the other term is kExtreme.
constexpr int32_t kZero = -1000;
constexpr int32_t kExtreme = 4000;

struct Term {
  float value;
  int32_t exponent;
};

PLSIM_INLINE inline Term make_term(float value, int32_t min_exponent, int32_t max_exponent) {
  const int32_t stored = static_cast<int32_t>(bits_of(value) >> 23 & 0xFF) - 127;
  const int32_t exponent = stored > min_exponent ? stored : min_exponent;
  const bool extreme = stored > max_exponent;
  return {extreme ? 0 : value, extreme ? kExtreme : (value == 0 ? kZero : exponent)};
}

// An operand's elements in the order in which the blocks take them.
struct Packed {
  float* raw;
  float* values;
  int16_t* exponents;

  Packed operator+(int64_t offset) const {
    return {raw + offset, values + offset, exponents + offset};
  }
};

class PackedMemory {
 public:
  Packed take(int64_t count) {
    return {raw_.take(count), values_.take(count), exponents_.take(count)};
  }

 private:
  Scratch<float> raw_, values_;
  Scratch<int16_t> exponents_;
};

struct TermLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static void run(const float* __restrict raw, float* __restrict values,
                               int16_t* __restrict exponents, int64_t count, int32_t min_exponent) {
    for (int64_t i = 0; i < count; ++i) {
      const float read = from_bits(bits_of(raw[i]) & kTensorCoreOperandMask);
      const Term term = make_term(read, min_exponent, kHighest / 2);
      values[i] = term.value;
      exponents[i] = static_cast<int16_t>(term.exponent);
    }
  }
};

PLSIM_INLINE inline float f32_power_of_two(int32_t exponent) {
  return from_bits(static_cast<uint32_t>(127 + exponent) << 23);
}

struct Alignment {
  int32_t lowest, aligned_bits;

  // The exponent of the unit that a block's terms are cut to.
  PLSIM_INLINE int32_t unit_exponent(int32_t largest) const {
    const int32_t above = largest > lowest ? largest : lowest;
    return (above < kHighest ? above : kHighest) - aligned_bits;
  }
};

// Gives NaN for a result that overflows.
PLSIM_INLINE inline float round_to_f16(double sum) {
  const double magnitude = std::abs(sum);
  // The last place of `shifter` is that of the result in f16, so adding it rounds.
  const double normal = magnitude > 0x1p-14 ? magnitude : 0x1p-14;
  const double shifter = from_bits(bits_of(normal) & uint64_t{0x7FF} << 52) * 0x1p42;
  const auto rounded = static_cast<float>(std::copysign(magnitude + shifter - shifter, sum));
  return std::abs(rounded) <= 65504 ? rounded : std::numeric_limits<float>::quiet_NaN();
}

// One block for `rows` rows of kColumns outputs: d = c + a * b.
struct Block {
  Packed a;  // rows are `a_stride` apart
  Packed b;
  int64_t rows, a_stride;
  const float* c;
  float* d;
};

// Returns whether any output is NaN, which asks for the scalar model. Short loops keep more of the
// processor busy than one long chain of dependent steps.
template <int kBlock, bool kToF16>
struct BlockLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static bool run(const TensorCoreModel* model, const Block* block) {
    alignas(64) int16_t of_products[kRows * kColumns];
    alignas(64) int32_t largest[kRows * kColumns];
    alignas(64) float scales[kRows * kColumns];
    alignas(64) int32_t units[kRows * kColumns];
    const Alignment alignment{std::max(kLowest, model->lowest_exponent), model->aligned_bits};
    const int64_t count = block->rows * kColumns;
    find_exponents<kVectorBytes>(*block, of_products);
    const float* __restrict c = block->c;
    for (int64_t i = 0; i < count; ++i) {
      largest[i] = std::max<int32_t>(of_products[i], carried(c[i]).exponent);
      scales[i] = f32_power_of_two(-alignment.unit_exponent(largest[i]));
    }
    add_products<kVectorBytes>(*block, scales, units);
    return finish(model->result_bits, count, largest, scales, units, c, block->d);
  }

 private:
  PLSIM_INLINE static Term carried(float c) { return make_term(c, kToF16 ? -14 : -126, kHighest); }

  template <int kVectorBytes>
  PLSIM_INLINE static void find_exponents(const Block& block, int16_t* largest) {
    using Shorts = typename VectorOf<int16_t, kVectorBytes>::Type;
    constexpr int64_t kVectors = kColumns * sizeof(int16_t) / kVectorBytes;
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      const auto* __restrict b = reinterpret_cast<const Shorts*>(block.b.exponents) + vector;
      const int16_t* __restrict a = block.a.exponents;
      auto* __restrict out = reinterpret_cast<Shorts*>(largest) + vector;
      for (int64_t row = 0; row < block.rows; ++row, a += block.a_stride) {
        Shorts most = a[0] + b[0];
#pragma GCC unroll 32
        for (int k = 1; k < kBlock; ++k) {
          const Shorts product = a[k] + b[k * kVectors];
          most = product > most ? product : most;
        }
        out[row * kVectors] = most;
      }
    }
  }

  template <int kVectorBytes>
  PLSIM_INLINE static void add_products(const Block& block, const float* scales, int32_t* units) {
    using Floats = typename VectorOf<float, kVectorBytes>::Type;
    using Integers = typename VectorOf<int32_t, kVectorBytes>::Type;
    constexpr int64_t kVectors = kColumns * sizeof(float) / kVectorBytes;
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      const auto* __restrict b = reinterpret_cast<const Floats*>(block.b.values) + vector;
      const float* __restrict a = block.a.values;
      auto* __restrict out = reinterpret_cast<Integers*>(units) + vector;
      for (int64_t row = 0; row < block.rows; ++row, a += block.a_stride) {
        const Floats scale = reinterpret_cast<const Floats*>(scales)[row * kVectors + vector];
        Integers sums[2] = {};
#pragma GCC unroll 32
        for (int k = 0; k < kBlock; ++k) {
          sums[k / 16] += __builtin_convertvector(a[k] * b[k * kVectors] * scale, Integers);
        }
        if constexpr (kBlock > 16) {
          // Sixteen products fit in 32 bits. A sum of more that might not goes to the scalar model.
          constexpr int32_t kHalf = (1 << 30) - 1;
          const Integers is_large =
              (sums[0] > kHalf) | (sums[0] < -kHalf) | (sums[1] > kHalf) | (sums[1] < -kHalf);
          sums[0] = ((sums[0] & ~is_large) + (sums[1] & ~is_large)) | (is_large & INT32_MAX);
        }
        out[row * kVectors] = sums[0];
      }
    }
  }

  // Toward zero, to the bits of `kept`.
  PLSIM_INLINE static float truncated(int32_t sum, uint32_t kept) {
    const auto nearest = static_cast<float>(sum);
    const uint32_t went_up = std::abs(static_cast<int32_t>(nearest)) > std::abs(sum) ? 1 : 0;
    return from_bits((bits_of(nearest) - went_up) & kept);
  }

  PLSIM_INLINE static bool finish(int result_bits, int64_t count, const int32_t* __restrict largest,
                                  const float* __restrict scales, const int32_t* __restrict units,
                                  const float* __restrict c, float* __restrict d) {
    // The products stay below 2^31 units, and the accumulator below 2^26.
    constexpr int32_t kMostUnits = INT32_MAX - (1 << 27);
    const uint32_t kept = ~0U << (23 - result_bits);
    int32_t declined = 0;
    for (int64_t i = 0; i < count; ++i) {
      const bool too_small = !kToF16 && largest[i] < kLowest && largest[i] > kZero / 2;
      const bool declines = too_small | (largest[i] > kHighest) | (std::abs(units[i]) > kMostUnits);
      const int32_t sum = declines ? 0 : units[i] + static_cast<int32_t>(c[i] * scales[i]);
      const float unit = from_bits(bits_of(0x1p127F) - bits_of(scales[i]));
      const float result =
          kToF16 ? round_to_f16(static_cast<double>(sum) * unit) : truncated(sum, kept) * unit;
      d[i] = declines ? std::numeric_limits<float>::quiet_NaN() : result;
      declined |= std::isnan(d[i]) ? 1 : 0;
    }
    return declined != 0;
  }
};

template <int kBlock, bool kToF16>
void run_block(const TensorCoreModel& model, const Block& block) {
  if (!run_vectorised<BlockLoop<kBlock, kToF16>>(&model, &block)) return;
  for (int64_t i = 0; i < block.rows * kColumns; ++i) {
    if (!std::isnan(block.d[i]) || std::isnan(block.c[i])) continue;
    float column[kBlock];
    for (int k = 0; k < kBlock; ++k) column[k] = block.b.raw[k * kColumns + i % kColumns];
    const float* row = block.a.raw + i / kColumns * block.a_stride;
    block.d[i] = tensor_core_block(model, {row, kBlock}, column, block.c[i]);
  }
}

using BlockFunction = void (*)(const TensorCoreModel&, const Block&);

BlockFunction block_function(const TensorCoreModel& model) {
  const bool to_f16 = model.accumulator == ir::ElementType::kF16;
  if (model.block_size == 8) return run_block<8, false>;
  if (model.block_size == 16) return to_f16 ? run_block<16, true> : run_block<16, false>;
  return to_f16 ? run_block<32, true> : run_block<32, false>;
}

// The first kColumns of `count`. A size that is known here is copied without a call.
void copy_row(const float* from, int64_t count, float* to) {
  count >= kColumns ? std::memcpy(to, from, kColumns * sizeof(float))
                    : std::memcpy(to, from, count * sizeof(float));
}

// Copies a tile of outputs, with the chip's NaN for any other.
struct RowsLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static void run(FloatUnit<float> unit, const float* __restrict from,
                               int64_t from_stride, float* __restrict to, int64_t to_stride,
                               int64_t rows, int64_t columns) {
    const auto copy = [&](int64_t count) PLSIM_INLINE {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < count; ++i)
          to[row * to_stride + i] = unit.result(from[row * from_stride + i]);
      }
    };
    columns == kColumns ? copy(kColumns) : copy(columns);
  }
};

class TensorCore {
 public:
  TensorCore(const Chip& chip, const MatmulSpec& spec)
      : rules_(chip.numerics.floats),
        spec_(spec),
        model_(tensor_core_model(spec)),
        block_(block_function(model_)),
        depth_(ir::round_up(spec.k, model_.step())) {}

  void operator()(const void* lhs, const void* rhs, void* accumulator) const {
    thread_local PackedMemory left_memory, right_memory;
    thread_local Scratch<float> output_memory;
    const MatmulOperands values = widen_operands(spec_, lhs, rhs);
    Packed rows = left_memory.take(spec_.m * depth_);
    const Packed columns = right_memory.take(depth_ * kColumns);
    const bool is_f32 = spec_.accumulator == ir::ElementType::kF32;
    float* outputs =
        is_f32 ? static_cast<float*>(accumulator) : output_memory.take(spec_.m * spec_.n);
    if (!is_f32) widen(spec_.accumulator, accumulator, outputs, spec_.m * spec_.n);
    pack_rows(values.lhs, rows);
    for (int64_t left = 0; left < spec_.n; left += kColumns) {
      pack_columns(values.rhs, left, columns);
      for (int64_t top = 0; top < spec_.m; top += kRows) {
        multiply_tile(rows + top * depth_, columns, std::min(kRows, spec_.m - top),
                      std::min(kColumns, spec_.n - left), outputs + top * spec_.n + left);
      }
    }
    if (!is_f32) narrow(rules_, spec_.accumulator, outputs, accumulator, spec_.m * spec_.n);
  }

 private:
  void pack_rows(float* lhs, Packed& rows) const {
    if (depth_ == spec_.k && !model_.splits_fp8) {
      rows.raw = lhs;
    } else {
      for (int64_t position = 0; position < depth_; ++position) {
        const int64_t k = model_.product_at(position);
        for (int64_t row = 0; row < spec_.m; ++row) {
          rows.raw[row * depth_ + position] = k < spec_.k ? lhs[row * spec_.k + k] : 0;
        }
      }
    }
    run_vectorised<TermLoop>(rows.raw, rows.values, rows.exponents, spec_.m * depth_,
                             model_.lhs_min_exponent);
  }

  void pack_columns(const float* rhs, int64_t left, Packed columns) const {
    if (depth_ != spec_.k || left + kColumns > spec_.n) {
      std::fill_n(columns.raw, depth_ * kColumns, 0);
    }
    for (int64_t position = 0; position < depth_; ++position) {
      const int64_t k = model_.product_at(position);
      if (k >= spec_.k) continue;
      copy_row(rhs + k * spec_.n + left, spec_.n - left, columns.raw + position * kColumns);
    }
    run_vectorised<TermLoop>(columns.raw, columns.values, columns.exponents, depth_ * kColumns,
                             model_.rhs_min_exponent);
  }

  void multiply_tile(Packed a, Packed b, int64_t rows, int64_t columns, float* outputs) const {
    alignas(64) static constexpr float kZeros[kRows * kColumns] = {};
    alignas(64) float memory[3][kRows * kColumns];
    float* c = memory[0];
    float* d = memory[1];
    if (columns < kColumns) std::fill_n(c, rows * kColumns, 0);
    run_vectorised<RowsLoop>(FloatUnit<float>(rules_), outputs, spec_.n, c, kColumns, rows,
                             columns);
    const auto block = [&](int64_t k, const float* before, float* after) {
      block_(model_, {a + k, b + k * kColumns, rows, depth_, before, after});
    };
    for (int64_t k = 0; k < depth_; k += model_.step()) {
      if (model_.splits_fp8) {
        block(k, kZeros, memory[2]);
        block(k + model_.block_size, memory[2], d);
        for (int64_t i = 0; i < rows * kColumns; ++i) d[i] = add_to_accumulator(model_, c[i], d[i]);
      } else {
        block(k, c, d);
      }
      std::swap(c, d);
    }
    run_vectorised<RowsLoop>(FloatUnit<float>(rules_), c, kColumns, outputs, spec_.n, rows,
                             columns);
  }

  FloatRules rules_;
  MatmulSpec spec_;
  TensorCoreModel model_;
  BlockFunction block_;
  int64_t depth_;  // k, padded with zeros to whole instructions
};

}  // namespace

MatmulKernel tensor_core_kernel(const Chip& chip, const MatmulSpec& spec) {
  return TensorCore(chip, spec);
}

}  // namespace plsim::semantics
