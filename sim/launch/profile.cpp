#include "sim/launch/profile.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

namespace plsim::sim {

void Profile::add(const Program& program, const CountsByOp& counts) {
  const std::lock_guard lock(mutex_);
  CountsByOp& total = counts_[program.shared_from_this()];
  for (const auto& [op, part] : counts) total[op] += part;
}

void Profile::expect(const Program& program) {
  CountsByOp zeros;
  for (const Instruction& instruction : program.code) zeros[instruction.op] = {};
  add(program, zeros);
}

std::string Profile::to_json() const {
  using Stack = std::vector<std::pair<std::string, int>>;
  std::map<std::pair<std::string, Stack>, OpCounts> by_stack;
  const std::lock_guard lock(mutex_);
  for (const auto& [program, counts] : counts_) {
    for (const auto& [op, part] : counts) {
      if (ir::info(op->code).rule == ir::Rule::kTerminator) continue;
      Stack stack;
      for (const ir::SourceLine& at : op->source_lines()) stack.emplace_back(at.file, at.line);
      if (!stack.empty()) by_stack[{program->name, std::move(stack)}] += part;
    }
  }
  boost::json::array rows;
  for (const auto& [key, counts] : by_stack) {
    boost::json::object row{{"kernel", key.first}, {"stack", boost::json::value_from(key.second)}};
    for (const auto& [name, count] : kOpCounts) row[name] = counts.*count;
    rows.push_back(std::move(row));
  }
  return boost::json::serialize(rows);
}

}  // namespace plsim::sim
