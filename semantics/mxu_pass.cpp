#include "semantics/mxu_pass.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "semantics/float_lanes.h"
#include "semantics/scratch.h"
#include "semantics/simd.h"

namespace plsim::semantics {
namespace {

constexpr int64_t kHalf = 128;
// Between the packed rows of lhs. A power of two would put them in the same sets of the cache.
constexpr int64_t kLhsStride = 2 * kHalf + kMxuGroup;

// Where each group starts, in the order in which the groups are added.
struct GroupOrder {
  std::array<int64_t, 2 * kHalf / kMxuGroup> starts{};
  int64_t count = 0;

  explicit GroupOrder(int64_t depth) {
    for (int64_t start = 0; start < std::min(depth, kHalf); start += kMxuGroup) {
      starts[count++] = start;
      if (start + kHalf < depth) starts[count++] = start + kHalf;
    }
  }
};

// Gives a row of an operand as the doubles that the MXU multiplies, padded with zeros to `width`.
PLSIM_INLINE inline void pack(FloatUnit<float> unit, MxuOperand from, int64_t count, int64_t width,
                              double* __restrict packed) {
  if (from.is_bf16) {
    const auto* __restrict halves = static_cast<const uint16_t*>(from.elements);
    for (int64_t i = 0; i < count; ++i)
      packed[i] = unit.operand(from_bits(uint32_t{halves[i]} << 16));
  } else {
    const auto* __restrict floats = static_cast<const float*>(from.elements);
    for (int64_t i = 0; i < count; ++i) packed[i] = round_to_bf16(unit.operand(floats[i]));
  }
  std::fill(packed + count, packed + width, 0);
}

// A tile of outputs that stays in registers for a whole pass.
template <int kVectorBytes, int64_t kTileRows>
struct Tile {
  static constexpr int64_t kLanes = kVectorBytes / sizeof(double);
  static constexpr int64_t kVectors = kVectorBytes == 64 ? 4 : 2;
  static constexpr int64_t kColumns = kVectors * kLanes;
  using Doubles = typename VectorOf<double, kVectorBytes>::Type;
  using Words = typename VectorOf<uint64_t, kVectorBytes>::Type;
  using Floats = typename VectorOf<float, kVectorBytes / 2>::Type;

  // lhs is [kTileRows, kLhsStride] and rhs is [depth, kColumns]. Returns whether no sum is NaN.
  template <bool kIsFinite>
  PLSIM_INLINE static bool multiply(const double* lhs, const double* rhs, const GroupOrder& order,
                                    float (&out)[kTileRows][kColumns]) {
    Doubles sums[kTileRows][kVectors] = {};
    for (int64_t group = 0; group < order.count; ++group) {
      const double* rows = lhs + order.starts[group];
      const auto* columns = reinterpret_cast<const Doubles*>(rhs) + order.starts[group] * kVectors;
#pragma GCC unroll 1
      for (int64_t k = 0; k < kMxuGroup; ++k, columns += kVectors) {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kTileRows * kVectors; ++i) {
          sums[i / kVectors][i % kVectors] +=
              rows[i / kVectors * kLhsStride + k] * columns[i % kVectors];
        }
      }
#pragma GCC unroll 24
      for (int64_t i = 0; i < kTileRows * kVectors; ++i)
        round<kIsFinite>(sums[i / kVectors][i % kVectors]);
    }
    Doubles totals[kVectors] = {};
#pragma GCC unroll 24
    for (int64_t i = 0; i < kTileRows * kVectors; ++i) {
      totals[i % kVectors] += sums[i / kVectors][i % kVectors];
      const Floats rounded = __builtin_convertvector(sums[i / kVectors][i % kVectors], Floats);
      __builtin_memcpy(&out[i / kVectors][i % kVectors * kLanes], &rounded, sizeof rounded);
    }
    for (int64_t i = 1; i < kVectors; ++i) totals[0] += totals[i];
    bool has_nan = false;
    for (int64_t lane = 0; lane < kLanes; ++lane) has_nan |= std::isnan(totals[0][lane]);
    return !has_nan;
  }

  PLSIM_INLINE static void add_to(float* __restrict sums, int64_t stride, int64_t rows,
                                  int64_t width, FloatUnit<float> unit, const double* lhs,
                                  const double* rhs, const GroupOrder& order, bool& is_finite) {
    alignas(64) float out[kTileRows][kColumns];
    is_finite = is_finite && multiply<true>(lhs, rhs, order, out);
    if (!is_finite) multiply<false>(lhs, rhs, order, out);
    const auto add = [&](int64_t row, int64_t count) PLSIM_INLINE {
      float* __restrict to = sums + row * stride;
      for (int64_t i = 0; i < count; ++i)
        to[i] = unit.result(unit.operand(to[i]) + unit.operand(out[row][i]));
    };
    for (int64_t row = 0; row < std::min(kTileRows, rows); ++row)
      width == kColumns ? add(row, kColumns) : add(row, width);
  }

 private:
  // To the 24 bits of f32, ties to even. Converting there and back would take longer.
  template <bool kIsFinite>
  PLSIM_INLINE static void round(Doubles& sum) {
    if constexpr (kIsFinite) {
      // The inner difference has no room for the last 29 bits of `sum`. In a tie the first product
      // ends in a zero, so the even neighbour wins; an infinity would give NaN.
      sum = sum * 0x1p29 - (sum * 0x1p29 - sum);
    } else {
      constexpr uint64_t kDropped = (1U << 29) - 1;
      const auto bits = reinterpret_cast<Words>(sum);
      sum = reinterpret_cast<Doubles>((bits + kDropped / 2 + (bits >> 29 & 1)) & ~kDropped);
    }
  }
};

constexpr int64_t kMostColumns = 32;
constexpr int64_t kShortTile = 4, kTallTile = 6;

struct PassLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static void run(FloatUnit<float> unit, MxuPass pass, const GroupOrder* order,
                               double* lhs, double* rhs, float* __restrict sums) {
    constexpr int64_t kColumns = Tile<kVectorBytes, kShortTile>::kColumns;
    static_assert(kColumns <= kMostColumns);
    const int64_t depth = order->count * kMxuGroup;
    bool is_finite = true;  // until a tile shows otherwise
    for (int64_t row = 0; row < pass.m + kShortTile - 1; ++row) {
      pack(unit, pass.lhs.from(std::min(row, pass.m - 1), 0), pass.depth, depth,
           lhs + row * kLhsStride);
    }
    for (int64_t left = 0; left < pass.n; left += kColumns) {
      const int64_t width = std::min(kColumns, pass.n - left);
      for (int64_t k = 0; k < pass.depth; ++k) {
        const auto pack_row = [&](int64_t count) PLSIM_INLINE {
          pack(unit, pass.rhs.from(k, left), count, kColumns, rhs + k * kColumns);
        };
        width == kColumns ? pack_row(kColumns) : pack_row(width);
      }
      std::fill(rhs + pass.depth * kColumns, rhs + depth * kColumns, 0);
      for (int64_t top = 0, rows = 0; top < pass.m; top += rows) {
        const auto add = [&](auto tile) PLSIM_INLINE {
          tile.add_to(sums + top * pass.n + left, pass.n, pass.m - top, width, unit,
                      lhs + top * kLhsStride, rhs, *order, is_finite);
        };
        // With narrow vectors, only a tall tile hides the latency of a multiply-add.
        rows = pass.m - top > 2 * kShortTile ? kTallTile : kShortTile;
        rows == kTallTile ? add(Tile<kVectorBytes, kTallTile>())
                          : add(Tile<kVectorBytes, kShortTile>());
      }
    }
  }
};

}  // namespace

void add_mxu_pass(const FloatRules& rules, const MxuPass& pass, float* sums) {
  if (pass.m == 0) return;
  const GroupOrder order(pass.depth);
  thread_local Scratch<double> lhs, rhs;
  run_vectorised<PassLoop>(FloatUnit<float>(rules), pass, &order,
                           lhs.take((pass.m + kShortTile) * kLhsStride),
                           rhs.take(order.count * kMxuGroup * kMostColumns), sums);
}

}  // namespace plsim::semantics
