#include "semantics/fidelity.h"

#include <algorithm>
#include <unordered_set>

#include "semantics/elementwise.h"
#include "semantics/message.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;
using ir::Numerics;
using ir::OpCode;

Fidelity specified() { return {Label::kExact, "A specification fixes every bit."}; }

Fidelity observed_on_v4(const Chip& chip, std::string_view what) {
  if (chip.numerics.is_observed) {
    return {Label::kRecorded, message("Reproduces the {} recorded on a TPU v4.", what)};
  }
  return {Label::kAssumed, message("Carried over from the {} recorded on a TPU v4.", what)};
}

Fidelity float_arithmetic(const Chip& chip, const OpUse& use) {
  if (use.is_unspecified) {
    return {Label::kAssumed,
            "A TPU v4's listing negates by subtracting from zero, which would leave +0 as it is."};
  }
  if (chip.is_tpu()) {
    return {Label::kExact,
            "IEEE 754, with f32 and bf16 subnormals flushed as JAX's accuracy tests expect of "
            "every TPU."};
  }
  if (!use.adds_product) return {Label::kExact, "IEEE 754, as PTX specifies."};
  return {Label::kBounded,
          "Mosaic GPU lets the compiler fuse this with the product before it; plsim rounds that "
          "product, by at most half a unit in its last place."};
}

Fidelity no_published_bound() {
  return {Label::kAssumed,
          "No published error bound was found; plsim gives the true value, rounded."};
}

Fidelity division(const Chip& chip, const OpUse& use) {
  if (use.code == OpCode::arith_remf) return no_published_bound();
  if (!chip.is_tpu()) {
    if (use.operand == ElementType::kF64) return float_arithmetic(chip, use);
    return {Label::kBounded,
            "jaxlib has LLVM emit div.full.f32, whose error PTX bounds by 2 ulp; plsim gives the "
            "IEEE quotient."};
  }
  return {Label::kBounded,
          message("A TPU v4 multiplies by a reciprocal, and JAX's accuracy tests hold this chip's "
                  "reciprocal within {} ulp of f32; plsim gives the IEEE quotient.",
                  chip.numerics.ulps.reciprocal)};
}

// Zero where nothing is published.
double tpu_ulps(const UlpBounds& ulps, OpCode code) {
  switch (code) {
    case OpCode::math_exp:
      return ulps.exp;
    case OpCode::math_exp2:
      return ulps.exp2;
    case OpCode::math_log:
      return ulps.log;
    case OpCode::math_log1p:
      return ulps.log1p;
    case OpCode::math_tanh:
      return ulps.tanh;
    case OpCode::tpu_logistic:
      return ulps.logistic;
    case OpCode::tpu_reciprocal:
      return ulps.reciprocal;
    case OpCode::math_sqrt:
      return ulps.sqrt;
    case OpCode::math_rsqrt:
      return ulps.rsqrt;
    default:
      return 0;
  }
}

struct GpuFunction {
  OpCode code;
  int library_ulps;
  std::string_view approximate_bound;  // empty if there is no such instruction
};

constexpr std::string_view kEx2Bound = "2 ulp";
constexpr std::string_view kLg2Bound = "2^-22, absolute near 1 and relative elsewhere";
constexpr std::string_view kSineBound = "2^-20.5, absolute, between -2 pi and 2 pi";

constexpr GpuFunction kGpuFunctions[] = {
    {OpCode::math_sqrt, 1, "2^-23, relative"},
    {OpCode::math_rsqrt, 2, "2^-22.9, relative"},
    {OpCode::math_exp, 2, kEx2Bound},
    {OpCode::math_exp2, 2, kEx2Bound},
    {OpCode::math_log, 1, kLg2Bound},
    {OpCode::math_log1p, 1},
    {OpCode::math_log2, 1, kLg2Bound},
    {OpCode::math_powf, 8},
    {OpCode::math_sin, 2, kSineBound},
    {OpCode::math_cos, 2, kSineBound},
    {OpCode::math_tan, 4},
    {OpCode::math_atan2, 3},
    {OpCode::math_tanh, 2, "2^-11, relative"},
    {OpCode::math_erf, 2},
};

Fidelity elementary(const Chip& chip, const OpUse& use) {
  constexpr std::string_view kOurs = "plsim gives the true value, rounded";
  if (chip.is_tpu()) {
    if (use.approximate && use.code == OpCode::tpu_reciprocal) {
      return {Label::kBounded,
              message("JAX tests the chip's estimate to a tolerance of 2e-5; {}.", kOurs)};
    }
    const double ulps = tpu_ulps(chip.numerics.ulps, use.code);
    if (ulps == 0) return no_published_bound();
    return {Label::kBounded,
            message("JAX's accuracy tests hold the chip within {} ulp of f32; {}.", ulps, kOurs)};
  }
  for (const GpuFunction& function : kGpuFunctions) {
    if (function.code != use.code) continue;
    if (use.approximate && !function.approximate_bound.empty()) {
      return {Label::kBounded,
              message("PTX bounds the error of the approximate f32 instruction by {}; {}.",
                      function.approximate_bound, kOurs)};
    }
    return {Label::kBounded, message("CUDA documents an error of at most {} ulp of f32; {}.",
                                     function.library_ulps, kOurs)};
  }
  return no_published_bound();
}

Fidelity conversion(const Chip& chip, const OpUse& use) {
  const auto is = [&](ElementType from, ElementType to) {
    return use.operand == from && use.result == to;
  };
  const bool to_integer = ir::is_float(use.operand) && ir::is_integer(use.result);
  if (use.code == OpCode::tpu_reduce_precision) return specified();
  if (!ir::is_float(use.operand) && !ir::is_float(use.result)) return specified();
  if (!chip.is_tpu()) {
    if (!to_integer || ir::bit_width(use.result) >= 16) {
      return {Label::kExact, "PTX specifies the cvt instruction that Mosaic GPU emits."};
    }
    return {Label::kAssumed, "Values out of range saturate, as they do for wider integers."};
  }
  const bool was_recorded =
      is(ElementType::kF32, ElementType::kBF16) || is(ElementType::kBF16, ElementType::kF32) ||
      (use.code == OpCode::arith_fptosi && is(ElementType::kF32, ElementType::kI32)) ||
      (use.code == OpCode::arith_sitofp && is(ElementType::kI32, ElementType::kF32));
  if (was_recorded && (chip.numerics.is_observed || to_integer)) {
    return observed_on_v4(chip, "conversions");
  }
  if (to_integer) {
    return {Label::kAssumed, "Saturation and NaN follow f32 to i32 as recorded on a TPU v4."};
  }
  if (ir::bit_width(use.result) <= 8) {
    return {Label::kAssumed, "Rounds and overflows as ml_dtypes does; no recording shows it."};
  }
  if (ir::bit_width(use.operand) > 24 && ir::is_integer(use.operand) &&
      use.result == ElementType::kBF16) {
    return {Label::kAssumed, "Rounds to f32 first, and then again; no recording shows it."};
  }
  return {Label::kExact,
          "Rounds to nearest even, as Google documents for bf16 and IEEE 754 for the rest."};
}

bool depends_on_order(const OpUse& use) {
  return ir::is_float(use.operand) &&
         (use.combiner == Combiner::kAdd || use.combiner == Combiner::kMul);
}

Fidelity any_order(std::string_view why) {
  return {Label::kBounded,
          message("{}. Two orders of adding n terms differ by at most about n * epsilon times "
                  "the sum of their magnitudes.",
                  why)};
}

Fidelity arg_reduction(const Chip& chip, const OpUse& use) {
  if (!ir::is_float(use.operand)) return specified();
  if (use.as_recorded && use.operand == ElementType::kF32) {
    return observed_on_v4(chip, "choices among ties");
  }
  return {Label::kAssumed, "Only the choice among ties and NaNs is open; no recording shows it."};
}

Fidelity mxu(const OpUse& use) {
  if (use.code == OpCode::tpu_conv) {
    return {Label::kAssumed,
            "Summed as one matrix product over the window's taps; nothing shows how the compiler "
            "splits a convolution."};
  }
  if (ir::is_float(use.operand) && ir::bit_width(use.operand) <= 8) {
    return {Label::kAssumed, "Summed as bf16 operands are; nothing shows how fp8 accumulates."};
  }
  if (use.precision == Precision::kBf16) {
    return any_order(
        "Operands round to bf16 as recorded, but the order of the f32 sums is fitted to one "
        "recording from an unknown TPU");
  }
  return any_order(message(
      "How operands split into bf16 pieces is unknown, which may change a product by about 2^-{} "
      "of its size, and so is the order of the f32 sums",
      use.precision == Precision::kBf16x3 ? 14 : 21));
}

Fidelity tensor_core(const Chip& chip, const OpUse& use) {
  const bool fp8 = ir::bit_width(use.operand) == 8;
  if (use.code == OpCode::plsim_tcgen05_mma) {
    return {Label::kAssumed,
            "No recording of tcgen05 is known; plsim follows MMA-Sim, and sums a sparse product as "
            "it does a dense one."};
  }
  if (use.code == OpCode::plsim_mma) {
    // Where there is wgmma, the recordings of fp8 into f32 were made with that.
    if (fp8 && use.result == ElementType::kF32 && chip.numerics.has_wgmma) {
      return {Label::kAssumed, "Carried over from the recordings of this instruction on a B200."};
    }
    return {Label::kRecorded,
            "Reproduces Khattak and Mikaitis's 5,000 recordings for this chip and these types, "
            "which hold no infinity, NaN or overflow."};
  }
  if (fp8 && use.result == ElementType::kF32) {
    return {Label::kRecorded,
            "Reproduces Khattak and Mikaitis's 5,000 Hopper recordings for this type, which all "
            "start from a zero accumulator."};
  }
  return {Label::kAssumed,
          "Carried over from the recordings of mma.sync and of fp8 wgmma into f32; MMA-Sim states "
          "that this instruction computes alike."};
}

// Whether the compiler may see through `value` to a product: past negations, ops that only move
// elements, and branches and loops, which it may unroll.
bool may_be_product(const ir::Value* value) {
  std::vector<const ir::Value*> pending = {value};
  std::unordered_set<const ir::Value*> seen;
  const auto add_floats = [&](const ir::Operation& op) {
    for (const ir::Value* operand : op.operands) {
      if (operand->type.element == value->type.element && !operand->type.is_memref() &&
          seen.insert(operand).second)
        pending.push_back(operand);
    }
  };
  while (!pending.empty()) {
    const ir::Operation* op = pending.back()->owner;
    pending.pop_back();
    if (op == nullptr || op->code == OpCode::func_func) continue;
    if (op->code == OpCode::arith_mulf) return true;
    const ir::OpInfo& row = ir::info(op->code);
    const bool moves = row.home == ir::Home::kCommon && row.numerics == Numerics::kExact;
    if (moves || op->code == OpCode::arith_negf) add_floats(*op);
    for (const ir::Region& region : op->regions) {
      if (!region.ops.empty()) add_floats(*region.ops.back());
    }
  }
  return false;
}

OpUse use_of(const ir::Operation& op) {
  OpUse use{.code = op.code, .approximate = is_approximate(op)};
  if (!op.operands.empty()) use.operand = op.operand_type(0).element;
  use.result = op.results.empty() ? use.operand : op.result_type().element;
  if (op.int_or("add", 0) != 0) use.combiner = Combiner::kAdd;
  for (const ir::Operation* outer = op.parent; outer; outer = outer->parent) {
    const ir::Attribute* core = outer->find("tpu.core_type");
    use.is_on_subcore |= core && core->as_text() != "tc";
  }
  switch (op.code) {
    case OpCode::tpu_scan:
      if (op.at("kind").as_text() == "sum") use.combiner = Combiner::kAdd;
      break;
    case OpCode::arith_addf:
    case OpCode::arith_subf:
      use.adds_product = std::ranges::any_of(op.operands, may_be_product);
      break;
    case OpCode::tpu_sem_read:
      use.counts_bytes = use.operand == ElementType::kDmaSemaphore;
      break;
    case OpCode::tpu_reciprocal:
      use.approximate = op.int_or("approx", 0) != 0;
      break;
    case OpCode::tpu_pack_elementwise:
      use.result = op.at("target_type").type.value_or(op.result_type()).element;
      break;
    case OpCode::tpu_unpack_elementwise:
      use.operand = op.at("source_type").type.value_or(op.operand_type(0)).element;
      break;
    case OpCode::tpu_reduce_index:
      use.as_recorded = op.at("axis").as_int() + 1 == std::ssize(op.operand_type(0).shape) &&
                        op.at("kind").as_text() == "arg_max";
      break;
    case OpCode::tpu_prng_random_bits: {
      const ir::Shape& shape = op.result_type().shape;
      use.as_recorded = shape.size() == 2 && shape[0] % 8 == 0 && shape[1] == 128;
      break;
    }
    case OpCode::tpu_matmul:
      use.precision = precision_of(op);
      break;
    case OpCode::plsim_wgmma:
    case OpCode::plsim_mma:
    case OpCode::plsim_tcgen05_mma:
      use.operand = op.operand_type(1).element;
      use.result = op.operand_type(0).element;
      break;
    case OpCode::vector_multi_reduction:
    case OpCode::plsim_atomic:
    case OpCode::plsim_multimem_load_reduce:
    case OpCode::plsim_tma_store:
    case OpCode::plsim_async_store:
      if (const ir::Attribute* kind = op.find("kind"))
        use.combiner = combiner_named(kind->as_text());
      break;
    default:
      break;
  }
  return use;
}

}  // namespace

std::string_view name(Label label) {
  constexpr std::string_view kNames[] = {"exact", "recorded", "bounded", "assumed"};
  return kNames[static_cast<size_t>(label)];
}

Fidelity fidelity(const Chip& chip, const OpUse& use) {
  if (const auto own = use.is_on_subcore ? subcore_fidelity(use) : std::nullopt) return *own;
  switch (ir::info(use.code).numerics) {
    case Numerics::kExact:
      break;
    case Numerics::kPartial:
      if (!use.is_unspecified) break;
      return {Label::kAssumed,
              "MLIR leaves open a division by zero or one that overflows, and a shift by the "
              "width or more; plsim gives what XLA does."};
    case Numerics::kCount:
      if (!use.counts_bytes) break;
      return {Label::kAssumed,
              "A TPU v4's listings count units of 512 bytes; the unit differs between chips, and "
              "a read can see a part of a DMA."};
    case Numerics::kFloatArithmetic:
      return float_arithmetic(chip, use);
    case Numerics::kDivision:
      return division(chip, use);
    case Numerics::kElementary:
      return elementary(chip, use);
    case Numerics::kConversion:
      return conversion(chip, use);
    case Numerics::kStochasticRounding:
      return {Label::kBounded,
              "Gives one of the two neighbours, as JAX's tests demand; which random bits decide "
              "is unknown."};
    case Numerics::kReduction:
      if (!depends_on_order(use)) break;
      return any_order(chip.is_tpu()
                           ? "The order across rows is a TPU v4's, and that across lanes is unknown"
                           : "The order depends on the layout in registers");
    case Numerics::kArgReduction:
      return arg_reduction(chip, use);
    case Numerics::kMatrixUnit:
      if (ir::is_integer(use.result)) break;
      return chip.is_tpu() ? mxu(use) : tensor_core(chip, use);
    case Numerics::kRandom:
      if (use.is_unspecified)
        return {Label::kAssumed, "Without a seed, the chip's bits differ from call to call."};
      if (use.as_recorded) return observed_on_v4(chip, "random bits");
      return {Label::kAssumed, "A TPU v4's generator; no recording shows how it fills this shape."};
    case Numerics::kAtomic:
      if (!depends_on_order(use)) break;
      return any_order("The order of the additions varies from run to run");
    case Numerics::kMultimem:
      if (!use.is_unspecified) break;
      if (!depends_on_order(use))
        return {Label::kAssumed, "PTX says nothing of NaNs, subnormals and signed zeros here."};
      return {Label::kBounded,
              "PTX leaves open the order, the rounding and subnormals; plsim rounds the exact sum "
              "once, and "
              "plsim.numerics.multimem_add_bounds gives the interval for any order."};
  }
  return specified();
}

Fidelity fidelity(const Chip& chip, const ir::Operation& op, bool is_unspecified) {
  if (op.code == OpCode::kUnknown) throw Unsupported("no model for " + op.name);
  OpUse use = use_of(op);
  use.is_unspecified = is_unspecified;
  return fidelity(chip, use);
}

}  // namespace plsim::semantics
