#include "sim/debug/expression_log.h"

namespace plsim::sim::debug {
namespace {

// Python may start a call's span at the method's name. An inner op that ends alike comes earlier.
bool ends_alike(const ir::SourceLine& at, const ir::SourceLine& expression) {
  return at.end_line == expression.end_line && at.end_column == expression.end_column &&
         std::tie(at.line, at.column) >= std::tie(expression.line, expression.column) &&
         at.file == expression.file;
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
    std::vector<Tap> waiting;
    for (const auto& op : region.ops) {
      if (const auto start = starts.find(op.get()); start != starts.end() && !waiting.empty())
        std::ranges::copy(std::exchange(waiting, {}), std::back_inserter(taps_[start->second]));
      const std::vector<ir::SourceLine>& frames = op->location.frames;
      for (size_t i = 0; i < expressions.size() && !op->results.empty(); ++i) {
        const auto at =
            std::ranges::find_if(frames, [&](auto& x) { return ends_alike(x, expressions[i]); });
        if (at != frames.end())
          waiting.push_back({i, op.get(), static_cast<size_t>(at - frames.begin())});
      }
    }
  };
  ir::walk(*program.module,
           [&](const ir::Operation& op) { std::ranges::for_each(op.regions, tap); });
}

void ExpressionLog::before_instruction(const Thread& thread, size_t position) {
  const auto taps = taps_.find(position);
  if (taps == taps_.end()) return;
  for (const auto& [expression, op, depth] : taps->second) {
    const std::vector<ir::SourceLine>& frames = op->location.frames;
    Latest& latest = latest_[thread.id][expression];
    latest = {
        std::nullopt, {frames.begin(), frames.begin() + static_cast<int64_t>(depth)}, ++clock_};
    const auto slot = program_.slots.find(op->results[0].get());
    if (op->results.size() == 1 && slot != program_.slots.end() && !slot->second.is_ref)
      latest.value.emplace(thread.vector(slot->second), op->result_type());
  }
}

const ExpressionLog::Latest* ExpressionLog::find(uint64_t thread, size_t expression) const {
  const auto own = latest_.find(thread);
  if (own == latest_.end() || !own->second.contains(expression)) return nullptr;
  return &own->second.at(expression);
}

}  // namespace plsim::sim::debug
