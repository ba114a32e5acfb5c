#include "ir/operation.h"

#include <algorithm>
#include <numeric>

#include "ir/signature.h"

namespace plsim::ir {

std::span<const Value* const> Operation::group(size_t index) const {
  const std::vector<int64_t> sizes = group_sizes(parse_signature(info(code).operands),
                                                 operands.size(), find("operandSegmentSizes"));
  const int64_t begin = std::accumulate(sizes.begin(), sizes.begin() + index, int64_t{0});
  return std::span(operands).subspan(begin, sizes[index]);
}

const Value* Operation::optional(size_t group_index) const {
  const auto values = group(group_index);
  return values.empty() ? nullptr : values.front();
}

std::vector<const Value*> Operation::refs_in(Groups groups) const {
  std::vector<const Value*> refs;
  for (int index = 0; groups >> index != 0; ++index) {
    if ((groups & effects::only(index)) == 0) continue;
    for (const Value* value : group(index)) {
      if (value->type.is_memref()) refs.push_back(value);
    }
  }
  return refs;
}

const Attribute* Operation::find(std::string_view attribute) const {
  const Attribute* property = ir::find(properties, attribute);
  return property ? property : ir::find(attributes, attribute);
}

const Attribute& Operation::at(std::string_view attribute) const {
  if (const Attribute* found = find(attribute)) return *found;
  throw BadInput("the attribute '" + std::string(attribute) + "' is missing");
}

int64_t Operation::int_or(std::string_view attribute, int64_t fallback) const {
  const Attribute* found = find(attribute);
  return found ? found->as_int() : fallback;
}

std::vector<SourceLine> Operation::source_lines() const {
  std::vector<SourceLine> lines;
  for (const Operation* op = this; op; op = op->parent) {
    for (const SourceLine& frame : op->location.frames) {
      if (std::find(lines.begin(), lines.end(), frame) == lines.end()) lines.push_back(frame);
    }
  }
  return lines;
}

void walk(const Operation& op, const std::function<void(const Operation&)>& visit) {
  visit(op);
  for (const Region& region : op.regions) {
    for (const auto& inner : region.ops) walk(*inner, visit);
  }
}

}  // namespace plsim::ir
