#include "ir/verifier.h"

#include <algorithm>
#include <sstream>

#include "ir/signature.h"
#include "ir/verifier_rules.h"

namespace plsim::ir {
namespace {

using Types = std::vector<Type>;

template <class Values>
Types types_of(const Values& values, size_t skip = 0) {
  Types types;
  for (size_t i = skip; i < values.size(); ++i) types.push_back(values[i]->type);
  return types;
}

void check_signature(std::string_view signature, const Types& types, const Attribute* sizes,
                     const std::string& role) {
  const std::vector<Group> groups = parse_signature(signature);
  const std::vector<int64_t> counts = group_sizes(groups, types.size(), sizes);
  size_t next = 0;
  for (size_t group = 0; group < groups.size(); ++group) {
    for (int64_t i = 0; i < counts[group]; ++i, ++next) {
      if (groups[group].accepts(types[next])) continue;
      throw BadInput(role + " " + std::to_string(next) + " must be " +
                     std::string(groups[group].description()) + ", not " + to_string(types[next]));
    }
  }
}

const Operation& terminator(const Region& region, OpCode code) {
  if (region.ops.empty() || region.ops.back()->code != code) {
    throw BadInput("a region must end in " + std::string(info(code).name));
  }
  return *region.ops.back();
}

void check_region(const Region& region, const Types& arguments, OpCode end, const Types& yielded,
                  size_t skip = 0) {
  require(types_of(region.arguments) == arguments, "a region has the wrong arguments");
  require(types_of(terminator(region, end).operands, skip) == yielded,
          "a region yields the wrong types");
}

size_t region_count(Rule rule) {
  switch (rule) {
    case Rule::kIf:
    case Rule::kWhile:
      return 2;
    case Rule::kModule:
    case Rule::kFunc:
    case Rule::kFor:
    case Rule::kScope:
      return 1;
    default:
      return 0;
  }
}

void check_structure(const Operation& op) {
  const Rule rule = info(op.code).rule;
  require(op.regions.size() == region_count(rule), "wrong number of regions");
  const Types results = types_of(op.results);
  switch (rule) {
    case Rule::kModule:
      require(!op.parent, "must be the outermost op");
      for (const auto& inner : op.regions[0].ops) {
        require(inner->code == OpCode::func_func, "may hold only functions");
      }
      break;
    case Rule::kFunc:
      require(op.parent->code == OpCode::builtin_module, "must stand in the module");
      op.at("sym_name").as_text();
      terminator(op.regions[0], OpCode::func_return);
      break;
    case Rule::kTerminator: {
      const auto ends = [&](const Region& r) {
        return !r.ops.empty() && r.ops.back().get() == &op;
      };
      require(std::any_of(op.parent->regions.begin(), op.parent->regions.end(), ends),
              "must be the last op of its region");
      break;
    }
    case Rule::kIf:
      check_region(op.regions[0], {}, OpCode::scf_yield, results);
      if (!results.empty() || !op.regions[1].ops.empty()) {
        check_region(op.regions[1], {}, OpCode::scf_yield, results);
      }
      break;
    case Rule::kFor:
      require(op.operand_type(0) == op.operand_type(1) && op.operand_type(0) == op.operand_type(2),
              "bounds and step must have one type");
      require(types_of(op.operands, 3) == results, "results must match the carried values");
      check_region(op.regions[0], types_of(op.operands, 2), OpCode::scf_yield, results);
      break;
    case Rule::kWhile:
      check_region(op.regions[0], types_of(op.operands), OpCode::scf_condition, results, 1);
      check_region(op.regions[1], results, OpCode::scf_yield, types_of(op.operands));
      break;
    case Rule::kScope:
      check_region(op.regions[0], {},
                   op.code == OpCode::tpu_region ? OpCode::tpu_yield : OpCode::scf_yield, results);
      break;
    default:
      check_type_rule(op);
  }
}

void check(const Operation& op) {
  const OpInfo& row = info(op.code);
  check_signature(row.operands, types_of(op.operands), op.find("operandSegmentSizes"), "operand");
  check_signature(row.results, types_of(op.results), nullptr, "result");
  std::istringstream required{std::string(row.attributes)};
  for (std::string attribute; required >> attribute;) op.at(attribute);
  check_structure(op);
}

}  // namespace

void verify(const Operation& module) {
  if (module.code != OpCode::builtin_module)
    throw IrError(module.position, "expected a builtin.module");
  walk(module, [](const Operation& op) {
    try {
      if (op.code != OpCode::kUnknown) check(op);
    } catch (const BadInput& error) {
      throw IrError(op.position, op.name + ": " + error.what());
    }
  });
}

}  // namespace plsim::ir
