#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace plsim::semantics {

enum class Family : uint8_t { kTpu, kGpu };

// How a chip treats the cases that IEEE 754 leaves open, or where it departs from the standard.
struct FloatRules {
  bool flushes_subnormals = false;  // f32 and bf16 operands and results become a signed zero
  bool nan_is_all_ones = false;     // a computed NaN is 0x7FFFFFFF, not 0x7FC00000
  bool saturates_narrow = false;    // fp8 overflows to the largest finite value
  bool nan_to_largest_integer = false;
};

// The published worst errors of a TPU's f32 functions, in units in the last place.
struct UlpBounds {
  double exp = 0, exp2 = 0, log = 0, log1p = 0, tanh = 0, logistic = 0, reciprocal = 0, sqrt = 0,
         rsqrt = 0;
};

struct ChipNumerics {
  FloatRules floats;
  int mxu_depth = 0;  // products that one pass through a TPU's matrix unit sums
  UlpBounds ulps;
  bool has_integer_matmul = true;
  bool has_stochastic_rounding = false;
  bool has_wgmma = false;
  bool has_tcgen05 = false;  // and all else that came with Blackwell
  bool has_fp8_multimem = false;
  bool is_observed = false;  // the TPU rules were recorded on this very chip
};

// How the chips of a TPU slice are wired, which gives each device its coordinates.
struct SliceLayout {
  int torus_rank = 0;
  int devices_per_chip = 1;
};

// Of one JAX device. Each SparseCore has a scalar subcore beside its vector subcores.
struct SparseCores {
  int cores = 0;
  int subcores = 0;
  int64_t vmem_bytes = 0;  // of a vector subcore
};

// Everything that tells one chip from another. Code asks these fields, never the name.
struct Chip {
  std::string_view name;
  std::string_view device_kind;  // as JAX reports it
  Family family;
  int generation;      // of a TPU, or a GPU's major compute capability
  int cores;           // TensorCores behind one JAX device, or SMs
  int64_t smem_bytes;  // of a TPU core, or the most that one GPU block may take
  int64_t vmem_bytes = 0;
  int64_t default_vmem_limit = 0;
  ChipNumerics numerics;
  SliceLayout slice;
  SparseCores sparse;

  bool is_tpu() const { return family == Family::kTpu; }
  // A TPU's runtime logs what a kernel prints; CUDA's printf writes to standard output.
  bool prints_to_stderr() const { return is_tpu(); }
};

std::span<const Chip> chips();

// Takes "tpu-v5e", "v5e" or "TPU v5 lite", in any letter case. Throws BadInput, which lists the
// known names, for anything else.
const Chip& chip_named(std::string_view name);

}  // namespace plsim::semantics
