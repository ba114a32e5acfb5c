#include "sim/debug/expression_log.h"

#include <set>

namespace plsim::sim::debug {
namespace {

// Python may start a call's span at the method's name. An inner op that ends alike comes earlier.
bool ends_alike(const ir::SourceLine& at, const ir::SourceLine& expression) {
  return at.end_line == expression.end_line && at.end_column == expression.end_column &&
         std::tie(at.line, at.column) >= std::tie(expression.line, expression.column) &&
         at.file == expression.file;
}

// How many calls lie between the expression and the op, if that is one of its ops.
std::optional<size_t> depth_in(const ir::Operation& op, const ir::SourceLine& expression) {
  if (ir::info(op.code).rule == ir::Rule::kTerminator) return std::nullopt;
  const std::vector<ir::SourceLine>& frames = op.location.frames;
  const auto at = std::ranges::find_if(frames, [&](auto& x) { return ends_alike(x, expression); });
  return at == frames.end() ? std::nullopt : std::optional<size_t>(at - frames.begin());
}

// Unlike jnp.split, whose parts no later op of its own takes.
bool has_one_result(std::span<const ir::Operation* const> run) {
  std::set<const ir::Value*> taken;
  for (const ir::Operation* op : run)
    ir::walk(*op, [&](auto& inner) { taken.insert(inner.operands.begin(), inner.operands.end()); });
  const auto is_left_over = [&](const ir::Operation* op) {
    return op->code != ir::OpCode::arith_constant && op->results.size() == 1 &&
           op->location.frames == run.back()->location.frames &&
           !taken.contains(op->results[0].get());
  };
  return run.back()->results.size() == 1 &&
         std::ranges::none_of(run.first(run.size() - 1), is_left_over);
}

}  // namespace

ExpressionLog::ExpressionLog(const Program& program, std::span<const ir::SourceLine> expressions)
    : program_(program) {
  std::unordered_map<const ir::Operation*, size_t> starts;
  for (size_t i = 0; i < program.code.size(); ++i) {
    for (const ir::Operation* op = program.code[i].op; op && starts.emplace(op, i).second;)
      op = op->parent;
  }
  const auto tap = [&](const ir::Region& region) {
    for (size_t i = 0; i < expressions.size(); ++i) {
      std::vector<const ir::Operation*> run;  // of one evaluation
      std::optional<Tap> waiting;
      for (const auto& op : region.ops) {
        if (depth_in(*op, expressions[i])) {
          run.push_back(op.get());
          waiting.reset();
          continue;
        }
        if (!run.empty())
          waiting = {i, run.back(), *depth_in(*run.back(), expressions[i]), has_one_result(run)};
        run.clear();
        if (const auto start = starts.find(op.get()); waiting && start != starts.end())
          taps_[start->second].push_back(*std::exchange(waiting, std::nullopt));
      }
    }
  };
  ir::walk(*program.module,
           [&](const ir::Operation& op) { std::ranges::for_each(op.regions, tap); });
}

void ExpressionLog::before_instruction(const Thread& thread, size_t position) {
  if (taps_.empty()) return;
  if (std::exchange(grid_steps_[thread.id], thread.agent.step) != thread.agent.step) forget(thread);
  const auto taps = taps_.find(position);
  if (taps == taps_.end()) return;
  for (const auto& [expression, op, depth, has_value] : taps->second) {
    const std::vector<ir::SourceLine>& frames = op->location.frames;
    Latest& latest = latest_[thread.id][expression];
    latest = {
        std::nullopt, {frames.begin(), frames.begin() + static_cast<int64_t>(depth)}, ++clock_};
    const auto slot = program_.slots.find(has_value ? op->results[0].get() : nullptr);
    if (slot != program_.slots.end() && !slot->second.is_ref)
      latest.value.emplace(thread.vector(slot->second), op->result_type());
  }
}

const ExpressionLog::Latest* ExpressionLog::find(uint64_t thread, size_t expression) const {
  const auto own = latest_.find(thread);
  if (own == latest_.end() || !own->second.contains(expression)) return nullptr;
  return &own->second.at(expression);
}

}  // namespace plsim::sim::debug
