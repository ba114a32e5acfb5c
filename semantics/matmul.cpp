#include "semantics/matmul.h"

#include <algorithm>

#include "ir/errors.h"
#include "ir/verifier_rules.h"
#include "semantics/fp4_product.h"
#include "semantics/host_threads.h"
#include "semantics/matmul_operands.h"
#include "semantics/message.h"
#include "semantics/mxu.h"
#include "semantics/simd.h"
#include "semantics/tensor_core.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;

bool is_small_integer(ElementType type) {
  return type >= ElementType::kI2 && type <= ElementType::kI8;
}

// Every value of these is a bf16, apart from f32, which the MXU rounds or splits.
bool mxu_takes(ElementType type) {
  return is_small_integer(type) ||
         (ir::is_float(type) && type != ElementType::kF16 && type != ElementType::kF64);
}

// Sums wrap. They are taken in f32, over runs short enough to stay below 2^24 and so exact.
struct IntegerLoop {
  template <int kVectorBytes>
  PLSIM_INLINE static void run(MatmulOperands values, int64_t m, int64_t n, int64_t k,
                               uint32_t* __restrict accumulator) {
    constexpr int64_t kRun = 256;
    constexpr int64_t kColumns = 128;
    for (int64_t left = 0; left < n; left += kColumns) {
      const int64_t width = std::min(kColumns, n - left);
      for (int64_t begin = 0; begin < k; begin += kRun) {
        for (int64_t row = 0; row < m; ++row) {
          float sums[kColumns] = {};
          for (int64_t i = begin; i < std::min(k, begin + kRun); ++i) {
            const float a = values.lhs[row * k + i];
            const float* b = values.rhs + i * n + left;
            for (int64_t j = 0; j < width; ++j) sums[j] += a * b[j];
          }
          for (int64_t j = 0; j < width; ++j) {
            accumulator[row * n + left + j] += static_cast<int32_t>(sums[j]);
          }
        }
      }
    }
  }
};

MatmulKernel one_thread_kernel(const Chip& chip, const MatmulSpec& spec) {
  if (spec.m < 0 || spec.n < 0 || spec.k < 0) throw BadInput("a matrix has a negative size");
  const bool is_mxu = spec.unit == MatrixUnit::kMxu;
  if (is_mxu != chip.is_tpu() || (spec.unit == MatrixUnit::kWgmma && !chip.numerics.has_wgmma) ||
      (spec.unit == MatrixUnit::kTcgen05 && !chip.numerics.has_tcgen05)) {
    constexpr std::string_view kUnits[] = {"MXU", "wgmma", "mma.sync", "tcgen05"};
    throw Unsupported(message("{} has no {}", chip.name, kUnits[static_cast<size_t>(spec.unit)]));
  }
  if (spec.accumulator == ElementType::kI32 && is_small_integer(spec.lhs) &&
      is_small_integer(spec.rhs) && chip.numerics.has_integer_matmul) {
    return [spec](const void* lhs, const void* rhs, void* accumulator) {
      run_vectorised<IntegerLoop>(widen_operands(spec, lhs, rhs), spec.m, spec.n, spec.k,
                                  static_cast<uint32_t*>(accumulator));
    };
  }
  if (spec.unscaled == ElementType::kF4E2M1FN) return fp4_kernel(spec);
  if (!is_mxu) return tensor_core_kernel(chip, spec);
  if (spec.accumulator != ElementType::kF32 || !mxu_takes(spec.lhs) || !mxu_takes(spec.rhs)) {
    throw Unsupported(message("the MXU of {} does not multiply {} by {} into {}", chip.name,
                              ir::name(spec.lhs), ir::name(spec.rhs), ir::name(spec.accumulator)));
  }
  return mxu_kernel(chip, spec);
}

}  // namespace

Precision precision_named(std::string_view name) {
  if (name == "bf16") return Precision::kBf16;
  if (name == "bf16x3") return Precision::kBf16x3;
  if (name == "fp32") return Precision::kFp32;
  if (name == "bf16x9") return Precision::kBf16x9;
  throw Unsupported(message("no model for the contract precision '{}'", name));
}

Precision stated_precision(const ir::Operation& op) {
  const ir::Attribute* stated = op.find("precision");
  return stated ? precision_named(stated->as_text()) : Precision::kBf16;
}

Precision precision_of(const ir::Operation& matmul) {
  const ir::DotDimensions dot = ir::dot_dimensions(matmul);
  const ir::Type& lhs = matmul.operand_type(0);
  const ir::Type& rhs = matmul.operand_type(1);
  const auto takes_f32_rows = [](const ir::Type& type, const ir::Shape& contracting) {
    return type.element == ElementType::kF32 &&
           contracting == ir::Shape{std::ssize(type.shape) - 1};
  };
  // Mosaic turns an f32 matrix times a vector into f32 products and a sum, without the MXU.
  if (takes_f32_rows(lhs, dot.lhs_contracting) && takes_f32_rows(rhs, dot.rhs_contracting) &&
      std::ranges::all_of(dot.rhs_free, [&](int64_t d) { return rhs.shape[d] == 1; })) {
    return Precision::kBf16x9;
  }
  return stated_precision(matmul);
}

MatmulKernel matmul_kernel(const Chip& chip, const MatmulSpec& spec) {
  // Every part packs all of rhs, and handing it over takes about a microsecond.
  constexpr int64_t kFewestRows = 32;
  constexpr double kFewestProducts = 200'000;
  MatmulKernel whole = one_thread_kernel(chip, spec);
  const int64_t groups = spec.m / kFewestRows;
  const double products = static_cast<double>(spec.m) * spec.n * spec.k;
  const double most_parts = std::min<double>(groups, products / kFewestProducts);
  if (most_parts < 2) return whole;
  return [=, whole = std::move(whole)](const void* lhs, const void* rhs, void* accumulator) {
    const auto parts = static_cast<int>(std::min<double>(free_host_threads(), most_parts));
    if (parts == 1) return whole(lhs, rhs, accumulator);
    in_parallel(parts, [&](int index) {
      const int64_t top = groups * index / parts * kFewestRows;
      MatmulSpec part = spec;
      part.m = (index + 1 == parts ? spec.m : groups * (index + 1) / parts * kFewestRows) - top;
      one_thread_kernel(chip, part)(
          static_cast<const char*>(lhs) + top * spec.k * ir::storage_bytes(spec.lhs), rhs,
          static_cast<char*>(accumulator) + top * spec.n * ir::storage_bytes(spec.accumulator));
    });
  };
}

}  // namespace plsim::semantics
