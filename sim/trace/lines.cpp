#include "sim/trace/lines.h"

#include <map>
#include <set>
#include <utility>

namespace plsim::sim::trace {
namespace {

using Stack = decltype(Line::stack);

Stack stack_of(const ir::Operation& op) {
  std::vector<ir::SourceLine> frames = op.source_lines();
  for (const ir::Operation* outer = op.parent; outer; outer = outer->parent) {
    if (outer->location.frames.empty()) continue;
    frames.erase(std::remove(frames.begin() + 1, frames.end(), outer->location.frames[0]),
                 frames.end());
  }
  Stack stack;
  for (const ir::SourceLine& frame : frames) stack.emplace_back(frame.file, frame.line);
  stack.erase(std::unique(stack.begin(), stack.end()), stack.end());
  return stack;
}

bool is_in_body(const ir::Operation& op, const ir::Operation& kernel) {
  // A launch may have a function for each kind of core, and only those have a grid.
  return op.parent && (op.parent == &kernel || op.parent->find("iteration_bounds") ||
                       is_in_body(*op.parent, kernel));
}

// One call can wait twice, as for both ends of a remote DMA. It never stores or sends twice.
bool is_wait(const ir::Operation& op) {
  return op.code == ir::OpCode::tpu_wait_dma || op.code == ir::OpCode::tpu_wait_dma2;
}

void mark_repeats(const Program& program, std::vector<LineTable::Entry>& entries) {
  std::set<std::tuple<ir::OpCode, int, int>> effects;  // on this line so far, with their columns
  int32_t line = LineTable::kSameLine;
  size_t after_last_effect = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].line == LineTable::kSameLine) continue;
    if (std::exchange(line, entries[i].line) != entries[i].line) effects.clear();
    const ir::Operation& op = *program.code[i].op;
    if (line == 0 || !op.results.empty() || !op.regions.empty()) continue;
    const ir::SourceLine& at = op.location.frames[0];
    const std::tuple effect(op.code, at.column, at.end_column);
    if (i > 0 && program.code[i - 1].op != &op && !is_wait(op) && !effects.insert(effect).second) {
      entries[after_last_effect].repeats = true;
      effects = {effect};
    }
    after_last_effect = i + 1;
  }
}

}  // namespace

LineTable::LineTable(const Program& program) : entries(program.code.size()) {
  const std::vector<ir::SourceLine>& definition = program.kernel.location.frames;
  lines.push_back({.is_frame = true});
  if (!definition.empty()) lines[0].stack.emplace_back(definition[0].file, definition[0].line);
  std::map<Stack, int32_t> numbers;
  std::set<const ir::Operation*> entered;
  for (size_t i = 0; i < entries.size(); ++i) {
    const ir::Operation& op = *program.code[i].op;
    for (const ir::Operation* outer = op.parent; outer && entered.insert(outer).second;)
      outer = outer->parent;
    if (!is_in_body(op, program.kernel)) {
      entries[i].line = 0;
    } else if (!op.location.frames.empty() && !entered.contains(&op) &&
               ir::info(op.code).rule != ir::Rule::kTerminator) {
      const auto [known, is_new] = numbers.try_emplace(stack_of(op), lines.size());
      if (is_new) lines.push_back({known->first});
      entries[i].line = known->second;
    }
  }
  mark_repeats(program, entries);
}

}  // namespace plsim::sim::trace
