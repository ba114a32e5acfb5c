#pragma once

#include "semantics/matmul.h"
#include "sim/exec/run.h"

namespace plsim::sim {

// A batch of matrix products with the spread of undefined elements, for any matrix unit.
class Product {
 public:
  Product(const semantics::Chip& chip, const semantics::MatmulSpec& spec, int64_t batch = 1);

  // accumulator += lhs * rhs. An undefined element spoils its row or column, even times zero.
  void accumulate(Run& run, const Vector& lhs, const Vector& rhs, const Vector& accumulator) const;

  // Has the host's other threads add to `accumulator` while the simulation goes on. Returns false,
  // having done nothing, if there are none or a value is undefined.
  bool defer(Run& run, const Vector& lhs, const Vector& rhs, const View& accumulator) const;

 private:
  void spread(const Origin* lhs, const Origin* rhs, Origin* accumulator) const;

  semantics::MatmulSpec spec_;
  int64_t batch_;
  // A huge product goes in slabs of rows, so that Ctrl-C need not wait for all of it.
  int64_t slab_rows_;
  semantics::MatmulKernel whole_, slab_, last_slab_;
};

}  // namespace plsim::sim
