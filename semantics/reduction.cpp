#include "semantics/reduction.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "semantics/conversion.h"
#include "semantics/float_lanes.h"
#include "semantics/formats.h"
#include "semantics/message.h"
#include "semantics/scratch.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;

// A TPU's vector register holds a tile of 8 rows and 128 lanes.
constexpr int64_t kSublanes = 8;
constexpr int64_t kLanes = 128;

// Cuts each of `rows` rows of `length` elements into pieces of `kept` elements, and combines the
// pieces elementwise from first to last. Every order of reduction here is a list of these.
struct Fold {
  int64_t rows, length, kept;
};

// Leading dimensions go first, then whole tiles, then a tile's lanes, then its rows.
std::vector<Fold> plan_folds(ir::Shape shape, const std::vector<bool>& reduced) {
  std::vector<Fold> folds;
  const auto fold_to = [&](size_t axis, int64_t size) {
    if (shape[axis] <= size) return;
    const std::span<const int64_t> sizes = shape;
    const int64_t inner = ir::element_count(sizes.subspan(axis + 1));
    folds.push_back({ir::element_count(sizes.first(axis)), shape[axis] * inner, size * inner});
    shape[axis] = size;
  };
  const size_t rank = shape.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    if (reduced[axis])
      fold_to(axis, axis + 1 == rank ? kLanes : (axis + 2 == rank ? kSublanes : 1));
  }
  while (rank >= 1 && reduced.back() && shape.back() > 1) {
    if (shape.back() % 2 != 0) {
      fold_to(rank - 1, shape.back() - 1);
    } else {
      // Neighbouring lanes pair up.
      shape.back() /= 2;
      folds.push_back({ir::element_count(shape), 2, 1});
    }
  }
  if (rank >= 2 && reduced[rank - 2]) {
    for (int64_t size = kSublanes / 2; size >= 1; size /= 2) fold_to(rank - 2, size);
  }
  return folds;
}

void copy_rows(char* target, size_t target_stride, const char* source, size_t source_stride,
               size_t rows, size_t bytes) {
  for (size_t row = 0; row < rows; ++row) {
    std::memcpy(target + row * target_stride, source + row * source_stride, bytes);
  }
}

struct UnzipLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static void run(const uint32_t* __restrict pairs, int64_t count,
                               uint32_t* __restrict firsts, uint32_t* __restrict seconds) {
    for (int64_t i = 0; i < count; ++i) {
      firsts[i] = pairs[2 * i];
      seconds[i] = pairs[2 * i + 1];
    }
  }
};

class Reducer {
 public:
  Reducer(ElementwiseKernel combine, ElementType type, std::vector<Fold> folds, size_t results)
      : combine_(std::move(combine)),
        bytes_(ir::storage_bytes(type)),
        folds_(std::move(folds)),
        results_(results) {}

  void operator()(const void* source, const void* accumulator, void* result) const {
    if (!folds_.empty()) {
      // The first fold leaves the most elements.
      const size_t room = (folds_[0].rows * folds_[0].kept * bytes_ + 63) / 64 * 64;
      thread_local Scratch<char> scratch;
      char* memory = scratch.take(4 * room);
      Buffers buffers{memory, memory + room, memory + 2 * room, memory + 3 * room};
      for (const Fold& fold : folds_) {
        apply(fold, static_cast<const char*>(source), buffers);
        std::swap(buffers.running, buffers.previous);
        source = buffers.previous;
      }
    }
    combine(accumulator, source, result, results_);
  }

 private:
  struct Buffers {
    char *previous, *running, *piece, *combined;
  };

  void combine(const void* a, const void* b, void* result, size_t count) const {
    const void* const operands[] = {a, b};
    combine_(operands, &result, count);
  }

  void apply(const Fold& fold, const char* source, Buffers& buffers) const {
    const size_t length = fold.length * bytes_;
    const size_t kept = fold.kept * bytes_;
    if (kept == 4 && length == 8) {  // as the lanes of f32 pair up
      run_vectorised<UnzipLoop>(reinterpret_cast<const uint32_t*>(source), fold.rows,
                                reinterpret_cast<uint32_t*>(buffers.combined),
                                reinterpret_cast<uint32_t*>(buffers.piece));
      return combine(buffers.combined, buffers.piece, buffers.running, fold.rows * fold.kept);
    }
    copy_rows(buffers.running, kept, source, length, fold.rows, kept);
    size_t begin = kept;
    for (; begin + kept <= length; begin += kept) {
      copy_rows(buffers.piece, kept, source + begin, length, fold.rows, kept);
      combine(buffers.running, buffers.piece, buffers.combined, fold.rows * fold.kept);
      std::swap(buffers.running, buffers.combined);
    }
    for (int64_t row = 0; begin < length && row < fold.rows; ++row) {
      char* running = buffers.running + row * kept;
      combine(running, source + row * length + begin, buffers.combined, (length - begin) / bytes_);
      std::memcpy(running, buffers.combined, length - begin);
    }
  }

  ElementwiseKernel combine_;
  size_t bytes_;
  std::vector<Fold> folds_;
  size_t results_;
};

void require_axis(const ir::Type& source, int64_t axis) {
  if (axis < 0 || axis >= std::ssize(source.shape) || source.count() == 0) {
    throw BadInput(message("cannot reduce {} over dimension {}", ir::to_string(source), axis));
  }
}

// As NumPy: the first of the largest, and a NaN is larger than anything.
int64_t first_largest(const float* values, int64_t length, int64_t stride) {
  int64_t best = 0;
  for (int64_t i = 1; i < length && !std::isnan(values[best * stride]); ++i) {
    if (!(values[best * stride] >= values[i * stride])) best = i;
  }
  return best;
}

// Each lane keeps its earliest largest value across the tiles, by a comparison that lets a later
// value replace a NaN. Then the last lane with the largest value, or with a NaN, wins.
int64_t largest_across_lanes(const float* values, int64_t length) {
  int64_t best = 0;
  for (int64_t lane = 0; lane < std::min(length, kLanes); ++lane) {
    int64_t in_lane = lane;
    for (int64_t i = lane + kLanes; i < length; i += kLanes) {
      if (!(values[in_lane] >= values[i])) in_lane = i;
    }
    if (lane == 0 || std::isnan(values[in_lane]) || values[in_lane] >= values[best]) best = in_lane;
  }
  return best;
}

}  // namespace

ReduceKernel reduce_kernel(const Chip& chip, Combiner combiner, const ir::Type& source,
                           std::span<const int64_t> dimensions) {
  std::vector<bool> reduced(source.rank());
  const size_t count = source.count();
  size_t results = count;
  for (int64_t axis : dimensions) {
    require_axis(source, axis);
    if (!reduced[axis]) results /= source.shape[axis];
    reduced[axis] = true;
  }
  // A TPU reduces narrow floats in f32, and rounds once at the end.
  const ElementType type = source.element;
  const bool widens = chip.is_tpu() && ir::is_float(type) && ir::bit_width(type) < 32;
  const ElementType working = widens ? ElementType::kF32 : type;
  Reducer reducer(combiner_kernel(chip, combiner, working), working,
                  plan_folds(source.shape, reduced), results);
  if (!widens) return reducer;
  return
      [=, rules = chip.numerics.floats](const void* values, const void* accumulator, void* result) {
        thread_local Scratch<float> scratch;
        float* wide_values = scratch.take(count + 2 * results);
        float* wide_accumulator = wide_values + count;
        float* wide_result = wide_accumulator + results;
        widen(type, values, wide_values, count);
        widen(type, accumulator, wide_accumulator, results);
        reducer(wide_values, wide_accumulator, wide_result);
        narrow(rules, type, wide_result, result, results);
      };
}

ArgReduceKernel arg_reduce_kernel(const Chip& chip, bool largest, const ir::Type& source,
                                  int64_t axis, ElementType index_type) {
  require_axis(source, axis);
  const ElementType type = source.element;
  if (!ir::is_float(type) || type == ElementType::kF64) {
    throw Unsupported(message("no model for argmax and argmin of {}", ir::name(type)));
  }
  const int64_t count = source.count();
  const int64_t length = source.shape[axis];
  const int64_t stride = ir::element_count(std::span(source.shape).subspan(axis + 1));
  const bool across_lanes = chip.is_tpu() && axis + 1 == std::ssize(source.shape);
  const FloatUnit<float> unit(chip.numerics.floats);
  return [=](const void* elements, void* indices) {
    thread_local Scratch<float> scratch;
    float* values = scratch.take(count);
    widen(type, elements, values, count);
    for (int64_t i = 0; i < count; ++i) values[i] = unit.operand(largest ? values[i] : -values[i]);
    for (int64_t i = 0; i < count / length; ++i) {
      const float* first = values + i / stride * stride * length + i % stride;
      store_bits(static_cast<char*>(indices) + i * ir::storage_bytes(index_type), index_type,
                 across_lanes ? largest_across_lanes(first, length)
                              : first_largest(first, length, stride));
    }
  };
}

}  // namespace plsim::semantics
