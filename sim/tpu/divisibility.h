#pragma once

#include <unordered_map>

#include "sim/tpu/kernel.h"

namespace plsim::sim::tpu {

// What the TPU compiler can prove of a kernel's integers. Its prover is open (isDivisible in
// jaxlib's tpu_dialect.cc), and runs after constants have been folded.
class Prover {
 public:
  Prover(const Program& program, const Kernel& kernel);

  std::optional<int64_t> constant(const ir::Value* value) const;
  // Empty unless there is a proof.
  std::optional<int64_t> remainder(const ir::Value* value, int64_t divisor, int depth = kMaxDepth);
  // Whether folding removes the op, with the branch or the loop that it is in.
  bool is_never_run(const ir::Operation& op) const;

 private:
  static constexpr int kMaxDepth = 128;

  std::optional<int64_t> fold(const ir::Operation& op) const;
  std::optional<int64_t> trip_count(const ir::Operation& loop) const;
  bool has_the_form_of_a_multiple(const ir::Value* value, int64_t divisor, int depth);

  const semantics::Chip& chip_;
  std::unordered_map<const ir::Value*, int64_t> constants_;
  std::map<std::pair<const ir::Value*, int64_t>, std::optional<int64_t>> remainders_;
};

}  // namespace plsim::sim::tpu
