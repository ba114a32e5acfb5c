#include "ir/op_table.h"

#include <algorithm>
#include <unordered_map>

namespace plsim::ir {
namespace {

using namespace effects;

constexpr OpInfo kOps[] = {
#define PLSIM_OP(home, code, name, operands, results, attributes, rule, effects, numerics, ...)   \
  {OpCode::code, Home::k##home,         name,       operands, results, attributes, Rule::k##rule, \
   effects,      Numerics::k##numerics, __VA_ARGS__},
#include "ir/ops.def"
};

constexpr OpInfo kUnknown = {.code = OpCode::kUnknown,
                             .operands = "a*",
                             .results = "a*",
                             .effects = kSteers | kUsesCoreState};

constexpr bool accounts_for_each_ref(const OpInfo& op) {
  int group = 0;
  for (const char letter : op.operands) {
    if (letter < 'a') continue;
    const bool is_ref = std::string_view("msrx").find(letter) != std::string_view::npos;
    if (is_ref && (op.effects.refs() & only(group)) == 0) return false;
    ++group;
  }
  return op.effects.refs() >> group == 0;
}

constexpr bool has_a_purpose(const OpInfo& op) {
  return !op.results.empty() || !op.effects.are_removable();
}

constexpr bool is_spelt_as(std::string_view code, std::string_view name) {
  return std::ranges::equal(code, name, [](char a, char b) { return a == (b == '.' ? '_' : b); });
}

#define PLSIM_OP(home, code, name, ...)                                             \
  static_assert(is_spelt_as(#code, name), "the code of " name " must be its name"); \
  static_assert(accounts_for_each_ref(kOps[static_cast<size_t>(OpCode::code)]),     \
                "the effects of " name " must say what it does to each ref");       \
  static_assert(has_a_purpose(kOps[static_cast<size_t>(OpCode::code)]),             \
                name " has no result and no effect, so it would never run");
#include "ir/ops.def"

}  // namespace

std::span<const OpInfo> op_table() { return kOps; }

const OpInfo& info(OpCode code) {
  return code == OpCode::kUnknown ? kUnknown : kOps[static_cast<size_t>(code)];
}

OpCode op_named(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, OpCode> codes;
    for (const OpInfo& op : kOps) codes.emplace(op.name, op.code);
    return codes;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? OpCode::kUnknown : found->second;
}

}  // namespace plsim::ir
