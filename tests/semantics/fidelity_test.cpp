#include "semantics/fidelity.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "arrays.h"
#include "testing.h"

namespace plsim::semantics::testing {
namespace {

using enum ir::ElementType;

constexpr const char* kF32s = "vector<8x128xf32>";

Label label(const char* chip, const ParsedOp& op) { return fidelity(chip_named(chip), *op).label; }

TEST_CASE("a label depends on the chip") {
  const ParsedOp to_integer("arith.fptosi", {kF32s}, {"vector<8x128xi32>"});
  CHECK(label("v4", to_integer) == Label::kRecorded);
  CHECK(label("v5e", to_integer) == Label::kAssumed);
  CHECK(label("h100", to_integer) == Label::kExact);
  const ParsedOp divide("arith.divf", {kF32s, kF32s}, {kF32s});
  CHECK(label("v6e", divide) == Label::kBounded);
  CHECK(label("h100", divide) == Label::kBounded);
  const ParsedOp bits("tpu.prng_random_bits", {}, {"vector<8x128xi32>"});
  CHECK(label("v4", bits) == Label::kRecorded);
  CHECK(label("7x", bits) == Label::kAssumed);
}

TEST_CASE("a label depends on types, shapes and attributes") {
  const auto reduction = [](const std::string& type, const std::string& kind) {
    const std::string row = "vector<8x" + type + ">";
    return label("v4", {"vector.multi_reduction",
                        {"vector<8x128x" + type + ">", row},
                        {row},
                        "kind = #vector.kind<" + kind + ">, reduction_dims = array<i64: 1>"});
  };
  CHECK(reduction("f32", "add") == Label::kBounded);
  CHECK(reduction("f32", "maximumf") == Label::kExact);
  CHECK(reduction("i32", "add") == Label::kExact);
  CHECK(label("v4", {"tpu.prng_random_bits", {}, {"vector<8x256xi32>"}}) == Label::kAssumed);

  const auto mma = [](const std::string& operand, const std::string& accumulator) {
    const std::string c = "vector<64x8x" + accumulator + ">";
    return label(
        "h100",
        {"plsim.mma", {c, "vector<64x32x" + operand + ">", "vector<32x8x" + operand + ">"}, {c}});
  };
  CHECK(mma("bf16", "f32") == Label::kRecorded);
  CHECK(mma("f8E5M2", "f32") == Label::kAssumed);
  CHECK(mma("i8", "i32") == Label::kExact);
  CHECK(fidelity(gpu(), OpUse{ir::OpCode::plsim_wgmma, kBF16, kF32}).label == Label::kAssumed);
  CHECK(fidelity(gpu(), OpUse{ir::OpCode::plsim_wgmma, kF8E5M2, kF32}).label == Label::kRecorded);
  CHECK(fidelity(gpu(), OpUse{.code = ir::OpCode::plsim_tma_store}).label == Label::kExact);
}

TEST_CASE("the evidence states the chip's bound") {
  const auto evidence = [](const char* chip, const std::string& flags) {
    const ParsedOp tanh("math.tanh", {kF32s}, {kF32s}, "fastmath = #arith.fastmath<" + flags + ">");
    return fidelity(chip_named(chip), *tanh).evidence;
  };
  CHECK(evidence("v5p", "none").find("92 ulp") != std::string::npos);
  CHECK(evidence("h100", "none").find("2 ulp") != std::string::npos);
  CHECK(evidence("h100", "afn").find("2^-11") != std::string::npos);
}

TEST_CASE("the table of labels names every op") {
  const std::string table = fidelity_table();
  for (const ir::OpInfo& op : ir::op_table()) {
    CAPTURE(op.name);
    CHECK(table.find("`" + std::string(op.name) + "`") != std::string::npos);
  }
}

TEST_CASE("docs/fidelity.md is up to date") {
  const auto path = std::filesystem::path(PLSIM_SOURCE_DIR) / "docs/fidelity.md";
  if (std::getenv("PLSIM_UPDATE_DOCS") != nullptr) std::ofstream(path) << fidelity_table();
  std::ostringstream page;
  page << std::ifstream(path).rdbuf();
  INFO("To regenerate " << path << ", run semantics_tests with PLSIM_UPDATE_DOCS=1.");
  const bool is_current = page.str() == fidelity_table();
  CHECK(is_current);
}

}  // namespace
}  // namespace plsim::semantics::testing
