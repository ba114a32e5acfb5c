#include <algorithm>
#include <utility>
#include <vector>

#include "semantics/fidelity.h"
#include "semantics/message.h"

namespace plsim::semantics {
namespace {

using ir::ElementType;
using ir::Numerics;
using ir::OpCode;

constexpr std::string_view kIntroduction = R"(# Fidelity

<!-- Generated from ir/ops.def and semantics/fidelity.cpp. To regenerate, run the C++ tests
     with PLSIM_UPDATE_DOCS=1. -->

Every op has a label on each chip, and `sim.launches[i].fidelity` reports the labels of what a
launch ran. [Numerics](numerics.md) describes the models and names the sources. plsim itself has
not been run against hardware: the recordings are other people's.

| label | meaning |
|---|---|
| `exact` | a specification fixes the bits, apart from the sign and payload of a computed NaN |
| `recorded` | the model reproduces every bit of the recordings from that chip |
| `bounded` | the chip's bits are unknown or vary; the model lies within a stated bound of them |
| `assumed` | carried over from another chip or instruction, with no evidence for this one |

The number after a label points to its [evidence](#evidence). A dash means that the chip does not
have the op.
)";

// One row: a use of an op whose label may differ from that of its other uses.
struct Case {
  std::string description;
  OpUse use;
};

std::vector<Case> typed_cases(OpCode code, std::string_view joint,
                              std::initializer_list<std::pair<ElementType, ElementType>> types) {
  std::vector<Case> cases;
  for (const auto& [operand, result] : types) {
    cases.push_back({message("{} {} {}", ir::name(operand), joint, ir::name(result)),
                     {.code = code, .operand = operand, .result = result}});
  }
  return cases;
}

std::vector<Case> conversion_cases(OpCode code) {
  using enum ElementType;
  switch (code) {
    case OpCode::arith_extf:
      return typed_cases(code, "to", {{kBF16, kF32}, {kF16, kF32}, {kF8E4M3FN, kF32}});
    case OpCode::arith_truncf:
      return typed_cases(code, "to",
                         {{kF32, kBF16}, {kF32, kF16}, {kF32, kF8E4M3FN}, {kF32, kF4E2M1FN}});
    case OpCode::arith_sitofp:
    case OpCode::arith_uitofp:
      return typed_cases(code, "to", {{kI32, kF32}, {kI32, kBF16}, {kI8, kBF16}});
    case OpCode::arith_fptosi:
    case OpCode::arith_fptoui:
      return typed_cases(code, "to", {{kF32, kI32}, {kF32, kI8}});
    case OpCode::tpu_pack_elementwise:
      return typed_cases(code, "to", {{kF32, kBF16}, {kI32, kI8}});
    case OpCode::tpu_unpack_elementwise:
      return typed_cases(code, "to", {{kBF16, kF32}, {kI8, kI32}});
    default:
      return {{"", {.code = code}}};
  }
}

std::vector<Case> mxu_cases() {
  using enum ElementType;
  constexpr OpCode kCode = OpCode::tpu_matmul;
  std::vector<Case> cases =
      typed_cases(kCode, "into", {{kI8, kI32}, {kF8E5M2, kF32}, {kBF16, kF32}, {kF32, kF32}});
  cases.push_back({"f32, `HIGH`", {.code = kCode, .precision = Precision::kBf16x3}});
  cases.push_back({"f32, `HIGHEST`", {.code = kCode, .precision = Precision::kFp32}});
  return cases;
}

std::vector<Case> cases_of(const Chip& chip, const ir::OpInfo& op) {
  using enum ElementType;
  const OpCode code = op.code;
  const Case plain{"", {.code = code}};
  std::vector<Case> cases;
  switch (op.numerics) {
    case Numerics::kConversion:
      return conversion_cases(code);
    case Numerics::kMatrixUnit:
      if (code == OpCode::tpu_conv) return {{"floats", plain.use}};
      if (chip.is_tpu()) return mxu_cases();
      return typed_cases(code, "into",
                         {{kF16, kF32},
                          {kF16, kF16},
                          {kBF16, kF32},
                          {kF32, kF32},
                          {kF8E4M3FN, kF32},
                          {kF8E4M3FN, kF16},
                          {kI8, kI32}});
    case Numerics::kReduction:
    case Numerics::kAtomic:
      return {{"float sum", {.code = code, .combiner = Combiner::kAdd}},
              {"integers, minimum, maximum", {.code = code, .combiner = Combiner::kMaximumF}}};
    case Numerics::kMultimem:
      return {{"float sum that rounds, overflows or meets a subnormal or NaN",
               {.code = code, .combiner = Combiner::kAdd, .is_unspecified = true}},
              {"float minimum or maximum of NaNs, subnormals or both zeros",
               {.code = code, .combiner = Combiner::kMaximumF, .is_unspecified = true}},
              {"other", plain.use}};
    case Numerics::kPartial:
      return {{"operands in range", plain.use}, {"other", {.code = code, .is_unspecified = true}}};
    case Numerics::kCount:
      return {{"regular semaphore", plain.use},
              {"DMA semaphore", {.code = code, .counts_bytes = true}}};
    case Numerics::kArgReduction:
      return {{"f32 argmax along lanes", plain.use},
              {"other", {.code = code, .as_recorded = false}}};
    case Numerics::kRandom:
      if (code == OpCode::tpu_prng_set_seed_32) return {plain};
      return {{"shape (8n, 128)", plain.use},
              {"other", {.code = code, .as_recorded = false}},
              {"with no seed", {.code = code, .is_unspecified = true}}};
    default:
      break;
  }
  // A variant earns a row only where its claim differs.
  cases.push_back(plain);
  if (code == OpCode::arith_negf && chip.is_tpu())
    cases.push_back({"of +0", {.code = code, .is_unspecified = true}});
  const bool adds = code == OpCode::arith_addf || code == OpCode::arith_subf;
  const Case variant = adds ? Case{"of a product", {.code = code, .adds_product = true}}
                            : Case{"approximate", {.code = code, .approximate = true}};
  if (fidelity(chip, variant.use).evidence != fidelity(chip, plain.use).evidence) {
    cases.push_back(variant);
  }
  return cases;
}

bool belongs_to(Family family, const ir::OpInfo& op) {
  return op.home != ir::Home::kSubcore &&
         !op.name.starts_with(family == Family::kTpu ? "plsim." : "tpu.");
}

bool has(const Chip& chip, const OpUse& use) {
  if (use.code == OpCode::tpu_stochastic_convert) return chip.numerics.has_stochastic_rounding;
  if (use.code == OpCode::plsim_wgmma) return chip.numerics.has_wgmma;
  if (use.code == OpCode::plsim_tcgen05_mma) return chip.numerics.has_tcgen05;
  return use.code != OpCode::tpu_matmul || ir::is_float(use.result) ||
         chip.numerics.has_integer_matmul;
}

class TableWriter {
 public:
  std::string write() {
    text_ = kIntroduction;
    write_family("TPU", Family::kTpu);
    write_sparse_core();
    write_family("GPU", Family::kGpu);
    write_exact_ops();
    text_ += "\n## Evidence\n\n";
    for (size_t i = 0; i < evidence_.size(); ++i) text_ += message("{}. {}\n", i + 1, evidence_[i]);
    return text_;
  }

 private:
  std::string cell(const Chip& chip, const OpUse& use) {
    if (!has(chip, use)) return "-";
    const Fidelity claim = fidelity(chip, use);
    const size_t index =
        std::find(evidence_.begin(), evidence_.end(), claim.evidence) - evidence_.begin();
    if (index == evidence_.size()) evidence_.push_back(claim.evidence);
    return message("{} ({})", name(claim.label), index + 1);
  }

  void write_family(std::string_view title, Family family) {
    std::vector<Chip> members;
    std::copy_if(chips().begin(), chips().end(), std::back_inserter(members),
                 [&](const Chip& chip) { return chip.family == family; });
    text_ += message("\n## {}\n\n| op | case |", title);
    for (const Chip& chip : members) text_ += message(" {} |", chip.name);
    text_ += "\n|---|---|";
    for (size_t i = 0; i < members.size(); ++i) text_ += "---|";
    text_ += "\n";
    for (const ir::OpInfo& op : ir::op_table()) {
      if (op.numerics == Numerics::kExact || !belongs_to(family, op)) continue;
      for (const Case& row : cases_of(members.front(), op)) {
        text_ += message("| `{}` | {} |", op.name, row.description);
        for (const Chip& chip : members) text_ += message(" {} |", cell(chip, row.use));
        text_ += "\n";
      }
    }
  }

  void write_sparse_core() {
    const Chip& chip = *std::ranges::find_if(chips(), [](auto& c) { return c.sparse.cores > 0; });
    text_ +=
        "\n## SparseCore\n\nThe same on each chip that has one. Other ops on integers are "
        "exact.\n\n"
        "| op | case | label |\n|---|---|---|\n";
    const auto add = [&](std::string_view op, std::string_view description, OpUse use) {
      use.is_on_subcore = true;
      text_ += message("| {} | {} | {} |\n", op, description, cell(chip, use));
    };
    add("arithmetic, conversions, stores that add", "floats", {.code = OpCode::arith_addf});
    add("`tpu.pack_subelements`, `tpu.unpack_subelements`", "floats",
        {.code = OpCode::tpu_pack_subelements});
    add("`tpu.scan`, `tpu.enqueue_indirect_dma`", "float sum",
        {.code = OpCode::tpu_scan, .combiner = Combiner::kAdd});
    for (const ir::OpInfo& op : ir::op_table()) {
      const OpUse use{.code = op.code,
                      .operand = ElementType::kI32,
                      .result = ElementType::kI32,
                      .is_unspecified = true};
      if (subcore_fidelity(use)) add(message("`{}`", op.name), "in the case of its evidence", use);
    }
  }

  void write_exact_ops() {
    constexpr size_t kLineLength = 100;
    text_ +=
        "\n## Exact on every chip\n\nThese ops move data, steer the kernel or work on integers and "
        "bits, apart from the SparseCore's cases above:\n\n";
    std::string line;
    for (const ir::OpInfo& op : ir::op_table()) {
      if (op.numerics != Numerics::kExact) continue;
      const std::string word = message("`{}`", op.name);
      if (line.size() + 1 + word.size() > kLineLength) text_ += std::exchange(line, "") + "\n";
      line += (line.empty() ? "" : " ") + word;
    }
    text_ += line + "\n";
  }

  std::string text_;
  std::vector<std::string> evidence_;
};

}  // namespace

std::string fidelity_table() { return TableWriter().write(); }

}  // namespace plsim::semantics
