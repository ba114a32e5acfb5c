#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/attribute.h"
#include "ir/errors.h"
#include "ir/op_table.h"
#include "ir/type.h"

namespace plsim::ir {

// A place in the kernel's Python source. Lines count from 1, columns from 0.
struct SourceLine {
  std::string file;
  int line = 0;
  int column = 0;
  int end_line = 0;
  int end_column = 0;

  bool operator==(const SourceLine&) const = default;
};

struct Location {
  std::string name;                // of a parameter, or of the JAX primitive
  std::vector<SourceLine> frames;  // innermost call first
};

struct Operation;

struct Value {
  Type type;
  Location location;                 // of a block argument
  const Operation* owner = nullptr;  // the op that defines it, or whose region it enters
  bool is_argument = false;
};

// A region has at most one block: Pallas emits only structured control flow.
struct Region {
  std::vector<std::unique_ptr<Value>> arguments;
  std::vector<std::unique_ptr<Operation>> ops;
};

struct Operation {
  OpCode code = OpCode::kUnknown;
  std::string name;
  std::vector<const Value*> operands;
  std::vector<std::unique_ptr<Value>> results;
  Dictionary properties;
  Dictionary attributes;
  std::vector<Region> regions;
  Location location;
  TextPosition position;
  const Operation* parent = nullptr;

  const Type& operand_type(size_t index) const { return operands[index]->type; }
  const Type& result_type(size_t index = 0) const { return results[index]->type; }

  // The operands of one letter of the op's signature in ir/ops.def.
  std::span<const Value* const> group(size_t index) const;
  // The only operand of a group, or null if it is optional and absent.
  const Value* optional(size_t group_index) const;

  // Those among the operands of `groups` that are refs.
  std::vector<const Value*> refs_in(Groups groups) const;
  const Effects& effects() const { return info(code).effects; }

  const Attribute* find(std::string_view attribute) const;
  const Attribute& at(std::string_view attribute) const;
  int64_t int_or(std::string_view attribute, int64_t fallback) const;

  // The user's lines that led here, innermost first. JAX cuts a traceback where a region starts,
  // so those of the enclosing ops follow the op's own.
  std::vector<SourceLine> source_lines() const;
};

// Visits `op`, then every op inside it, in the order of the text.
void walk(const Operation& op, const std::function<void(const Operation&)>& visit);

}  // namespace plsim::ir
