#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ir/operation.h"
#include "semantics/chip.h"
#include "semantics/matmul.h"
#include "semantics/reduction.h"

namespace plsim::semantics {

// From the strongest claim to the weakest.
enum class Label : uint8_t { kExact, kRecorded, kBounded, kAssumed };

std::string_view name(Label label);

struct Fidelity {
  Label label = Label::kExact;
  std::string evidence;  // one sentence: why the label holds, with the bound if there is one
};

// What plsim claims for the bits of `op` on `chip`, judged by its types and attributes, and by
// whether it has met values for which nothing fixes its result.
Fidelity fidelity(const Chip& chip, const ir::Operation& op, bool is_unspecified = false);

// All that a label depends on.
struct OpUse {
  ir::OpCode code = ir::OpCode::kUnknown;
  ir::ElementType operand = ir::ElementType::kF32;  // of a matrix product, its left factor
  ir::ElementType result = ir::ElementType::kF32;   // of a matrix product, its accumulator
  std::optional<Combiner> combiner;
  Precision precision = Precision::kBf16;
  bool approximate = false;     // a GPU's approximate instruction
  bool adds_product = false;    // a sum or difference with a product as an operand
  bool is_unspecified = false;  // for the values that it has met
  bool counts_bytes = false;    // of a DMA semaphore
  bool is_on_subcore = false;
  bool as_recorded = true;  // argmax along lanes; random bits in whole tiles, 128 wide
};

Fidelity fidelity(const Chip& chip, const OpUse& use);

// Where a SparseCore's op has another label than a TensorCore's would.
std::optional<Fidelity> subcore_fidelity(const OpUse& use);

// The text of docs/fidelity.md: each op's label on each chip, with the evidence.
std::string fidelity_table();

}  // namespace plsim::semantics
