#include <algorithm>

#include "semantics/integer_ops.h"
#include "semantics/message.h"
#include "semantics/reduction.h"
#include "semantics/scratch.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;
using ir::OpCode;

struct CombinerRow {
  std::string_view name;
  OpCode on_integers;
  OpCode on_floats;
};

constexpr OpCode kNone = OpCode::kUnknown;

// In the order of Combiner.
constexpr CombinerRow kCombiners[] = {
    {"add", OpCode::arith_addi, OpCode::arith_addf},
    {"mul", OpCode::arith_muli, OpCode::arith_mulf},
    {"minsi", OpCode::arith_minsi, kNone},
    {"minui", OpCode::arith_minui, kNone},
    {"minimumf", kNone, OpCode::arith_minimumf},
    {"minnumf", kNone, OpCode::arith_minnumf},
    {"maxsi", OpCode::arith_maxsi, kNone},
    {"maxui", OpCode::arith_maxui, kNone},
    {"maximumf", kNone, OpCode::arith_maximumf},
    {"maxnumf", kNone, OpCode::arith_maxnumf},
    {"and", OpCode::arith_andi, kNone},
    {"or", OpCode::arith_ori, kNone},
    {"xor", OpCode::arith_xori, kNone},
    {"inc", kNone, kNone},
    {"dec", kNone, kNone},
};

}  // namespace

std::string_view name(Combiner combiner) { return kCombiners[static_cast<size_t>(combiner)].name; }

Combiner combiner_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kCombiners); ++i) {
    if (kCombiners[i].name == name) return static_cast<Combiner>(i);
  }
  throw Unsupported(message("no model for the reduction '{}'", name));
}

ElementwiseKernel combiner_kernel(const Chip& chip, Combiner combiner, ElementType type) {
  if (combiner == Combiner::kInc || combiner == Combiner::kDec) {
    return wrapping_count_kernel(combiner == Combiner::kInc, type);
  }
  const CombinerRow& row = kCombiners[static_cast<size_t>(combiner)];
  const OpCode code = ir::is_float(type) ? row.on_floats : row.on_integers;
  if (code == kNone) {
    throw BadInput(message("the reduction '{}' does not take {}", row.name, ir::name(type)));
  }
  return arithmetic_kernel(chip, code, type);
}

AtomicKernel atomic_kernel(const Chip& chip, Combiner combiner, ElementType type,
                           ir::MemorySpace space) {
  Chip unit = chip;
  if (combiner == Combiner::kAdd && type == ElementType::kF32 && space == ir::MemorySpace::kMain) {
    unit.numerics.floats.flushes_subnormals = true;
  }
  return [combine = combiner_kernel(unit, combiner, type), bytes = ir::storage_bytes(type)](
             void* memory, const void* value, size_t count) {
    thread_local Scratch<char> scratch;
    void* const combined = scratch.take(count * bytes);
    const void* const operands[] = {memory, value};
    combine(operands, &combined, count);
    std::copy_n(static_cast<const char*>(combined), count * bytes, static_cast<char*>(memory));
  };
}

}  // namespace plsim::semantics
