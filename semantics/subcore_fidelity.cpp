#include "semantics/fidelity.h"

namespace plsim::semantics {
namespace {

using ir::OpCode;

constexpr const char* kUnknownFloats =
    "Nothing is published of the SparseCore's subnormals, rounding or elementary functions; plsim "
    "computes as it does for a TensorCore.";

// What an op has relied on, when it says that it has left what the dialect specifies.
const char* inference_of(OpCode code) {
  switch (code) {
    case OpCode::tpu_scan:
      return "The dialect leaves the lanes before the first active one undefined; plsim passes "
             "their input through, as JAX's tests expect.";
    case OpCode::tpu_scan_count:
      return "An inactive lane is taken to be neither counted by others nor marked, and floats to "
             "be compared by their bits.";
    case OpCode::tpu_sort:
      return "How NaNs, subnormals and the two zeros compare is unknown; plsim orders their bits.";
    case OpCode::tpu_memref_bitcast:
      return "Rows are paired as with the TensorCore's tiling; nothing shows what the other does.";
    case OpCode::tpu_enqueue_indirect_dma:
      return "It relies on an inference: that adds to one row lose nothing, that an ignored offset "
             "may lie outside the ref, that gathers finish in order, or that a wait ends a "
             "scatter.";
    case OpCode::tpu_enqueue_dma:
      return "Its data is used on the inference that copies into VMEM on one semaphore finish in "
             "order.";
    case OpCode::tpu_vector_load_idx:
    case OpCode::tpu_vector_store_idx:
      return "The index of an inactive lane is taken to be free to lie outside the ref.";
    case OpCode::tpu_vector_load:
    case OpCode::tpu_vector_store:
    case OpCode::tpu_expand_load_vreg:
    case OpCode::tpu_vector_expand_load:
    case OpCode::tpu_compress_store_vreg:
    case OpCode::tpu_vector_compress_store:
      return "The window leaves the ref, which is taken to be harmless if the active lanes fit.";
    default:
      return nullptr;
  }
}

}  // namespace

std::optional<Fidelity> subcore_fidelity(const OpUse& use) {
  using enum ir::Numerics;
  if (const char* inference = use.is_unspecified ? inference_of(use.code) : nullptr)
    return Fidelity{Label::kAssumed, inference};
  if (!ir::is_float(use.operand) && !ir::is_float(use.result)) return std::nullopt;
  const ir::Numerics numerics = ir::info(use.code).numerics;
  const bool adds = use.combiner == Combiner::kAdd;
  if (adds && (numerics == kReduction || numerics == kAtomic)) {
    return Fidelity{Label::kAssumed,
                    "The order of the additions is unknown, and so are the SparseCore's "
                    "subnormals; plsim adds from the lowest lane or row up."};
  }
  const bool computes = numerics == kFloatArithmetic || numerics == kDivision ||
                        numerics == kElementary || numerics == kConversion ||
                        numerics == kReduction;
  if (adds || computes) return Fidelity{Label::kAssumed, kUnknownFloats};
  return std::nullopt;
}

}  // namespace plsim::semantics
