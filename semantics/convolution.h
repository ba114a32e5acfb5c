#pragma once

#include <cstdint>
#include <vector>

#include "ir/operation.h"

namespace plsim::semantics {

// A tpu.conv as one matrix product for each group: result[m, n] += patches[m, k] * weights[k, n].
// Each list has, for each element of those matrices, its row-major position in the op's operand.
struct Convolution {
  static constexpr int32_t kPadding = -1;  // in place of a position: a zero

  // Throws BadInput unless the op's shapes and attributes fit each other.
  explicit Convolution(const ir::Operation& op);

  int64_t groups = 0, m = 0, n = 0, k = 0;
  std::vector<int32_t> patches, weights, result;
};

}  // namespace plsim::semantics
