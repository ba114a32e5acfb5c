#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "ir/operation.h"
#include "ir/type.h"
#include "semantics/chip.h"

namespace plsim::semantics {

enum class MatrixUnit : uint8_t { kMxu, kWgmma, kMma, kTcgen05 };

// The MXU's contract precision: jax.lax.Precision DEFAULT, HIGH and HIGHEST, and all nine
// products of three bf16 pieces.
enum class Precision : uint8_t { kBf16, kBf16x3, kFp32, kBf16x9 };

// Takes what stands in #tpu.contract_precision<...>. Throws Unsupported for other names.
Precision precision_named(std::string_view name);
// What an op's attribute says, or else the default.
Precision stated_precision(const ir::Operation& op);
// Of a tpu.matmul.
Precision precision_of(const ir::Operation& matmul);

struct MatmulSpec {
  MatrixUnit unit = MatrixUnit::kMxu;
  ir::ElementType lhs{}, rhs{}, accumulator{};
  int64_t m = 0, n = 0, k = 0;
  bool rhs_transposed = false;  // rhs is stored as [n, k]
  bool is_unsigned = false;     // of integer operands
  Precision precision = Precision::kBf16;
  // Of block-scaled operands, which come as f32 with their scales applied: their type before that.
  std::optional<ir::ElementType> unscaled;
};

// accumulator[m, n] += lhs[m, k] * rhs[k, n], all dense and row-major.
using MatmulKernel = std::function<void(const void* lhs, const void* rhs, void* accumulator)>;

// Throws Unsupported for types that the unit does not take.
MatmulKernel matmul_kernel(const Chip& chip, const MatmulSpec& spec);

}  // namespace plsim::semantics
