#pragma once

#include <optional>

#include "sim/ops/product.h"

namespace plsim::sim::gpu {

// The arithmetic of one block's tcgen05 MMA, with its scales and its sparsity.
class Tcgen05Product {
 public:
  struct Operands {
    View d, a, b;
    std::optional<View> a_scales, b_scales, metadata;
  };

  // In a pair, `op`'s accumulator has twice the columns of this product.
  Tcgen05Product(const semantics::Chip& chip, const ir::Operation& op, int64_t blocks);

  void run(Run& run, const Site& site, const Operands& operands, bool accumulates) const;

 private:
  Vector densified(Run& run, const Site& site, const Vector& a, const View& metadata) const;
  Vector scaled(Run& run, const Site& site, const Vector& operand, const View& scales,
                bool is_left) const;

  semantics::MatmulSpec spec_;  // as the op states it, with k in full
  Product product_;
};

}  // namespace plsim::sim::gpu
