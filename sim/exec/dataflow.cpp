#include "sim/exec/dataflow.h"

#include <algorithm>

namespace plsim::sim {

namespace {

constexpr size_t kMostOpsLookedAt = 256;

// Whether its result may share its operand's slot.
bool renames(const ir::Operation& op) {
  const ir::Rule rule = ir::info(op.code).rule;
  return rule == ir::Rule::kReshape || rule == ir::Rule::kBitcast ||
         op.code == ir::OpCode::vector_bitcast || op.code == ir::OpCode::tpu_assume_multiple;
}

}  // namespace

const ir::Value* root_of(const ir::Value* ref) {
  while (!ref->is_argument && ref->owner->effects().views != 0)
    ref = ref->owner->refs_in(ref->owner->effects().views)[0];
  const bool is_root = ref->owner->code == ir::OpCode::func_func ||
                       ref->owner->effects().has(ir::Effects::kAllocates);
  return is_root ? ref : nullptr;
}

Liveness::Liveness(const ir::Operation& module) { visit_backward(module); }

void Liveness::visit_backward(const ir::Operation& op) {
  const auto used = [&](const auto& result) { return is_used(result.get()); };
  if (op.effects().are_removable() && std::none_of(op.results.begin(), op.results.end(), used)) {
    dead_.insert(&op);
    return;
  }
  for (auto region = op.regions.rbegin(); region != op.regions.rend(); ++region) {
    for (auto inner = region->ops.rbegin(); inner != region->ops.rend(); ++inner)
      visit_backward(**inner);
  }
  for (const ir::Value* value : op.operands) {
    if (!used_.insert(value).second) continue;
    const ir::Operation* home = value->is_argument ? value->owner : value->owner->parent;
    const ir::Operation* user = &op;
    while (user->parent != home) user = user->parent;
    dying_[user].push_back(value);
  }
}

std::span<const ir::Value* const> Liveness::dying_after(const ir::Operation& op) const {
  const auto found = dying_.find(&op);
  if (found == dying_.end()) return {};
  return found->second;
}

bool Liveness::keeps_its_memory(const ir::Operation& load,
                                std::span<const std::unique_ptr<ir::Operation>> following,
                                bool roots_may_alias) const {
  const ir::Value* root = root_of(load.refs_in(load.effects().reads)[0]);
  std::vector<const ir::Value*> names = {load.results[0].get()};
  for (const auto& later : following.first(std::min(following.size(), kMostOpsLookedAt))) {
    const ir::Operation& op = *later;
    if (is_dead(op)) continue;
    // A thread pauses, and so lets others write, only at ops with other effects than these.
    const ir::Effects& effects = op.effects();
    if ((effects.signals | effects.awaits | effects.polls) != 0 ||
        (effects.flags & ~(ir::Effects::kPure | ir::Effects::kHints | ir::Effects::kReports)) != 0)
      return false;
    for (const ir::Value* target : op.refs_in(effects.writes)) {
      if (roots_may_alias || !root || !root_of(target) || root_of(target) == root) return false;
    }
    if (renames(op) && std::ranges::count(names, op.operands[0]) > 0)
      names.push_back(op.results[0].get());
    for (const ir::Value* value : dying_after(op)) std::erase(names, value);
    if (names.empty()) return true;
  }
  return false;
}

bool may_write(const ir::Operation& kernel, const ir::Value& ref) {
  bool writes = false;
  ir::walk(kernel, [&](const ir::Operation& op) {
    for (const ir::Value* target : op.refs_in(op.effects().writes)) {
      const ir::Value* root = root_of(target);
      writes |= !root || root == &ref;
    }
  });
  return writes;
}

ir::Effects effects_within(const ir::Operation& outer, const Liveness& liveness) {
  ir::Effects all;
  ir::walk(outer, [&](const ir::Operation& op) {
    if (!liveness.is_dead(op)) all = all | op.effects();
  });
  return all;
}

std::vector<bool> steering_values(const ir::Operation& loop) {
  const ir::Region &test = loop.regions[0], &body = loop.regions[1];
  const ir::Operation &condition = *test.ops.back(), &yield = *body.ops.back();
  std::unordered_map<const ir::Value*, const ir::Value*> passed;  // to each argument
  for (size_t i = 0; i < test.arguments.size(); ++i)
    passed[test.arguments[i].get()] = yield.operands[i];
  for (size_t i = 0; i < body.arguments.size(); ++i)
    passed[body.arguments[i].get()] = condition.operands[i + 1];

  std::vector<const ir::Value*> pending = {condition.operands[0]};
  const auto add_operands = [&](const ir::Operation& op) {
    pending.insert(pending.end(), op.operands.begin(), op.operands.end());
  };
  ir::walk(loop, [&](const ir::Operation& op) {
    if (&op != &loop && &op != &condition && &op != &yield && !op.effects().are_removable())
      add_operands(op);
  });
  std::unordered_set<const ir::Value*> steering;
  while (!pending.empty()) {
    const ir::Value* value = pending.back();
    pending.pop_back();
    if (!steering.insert(value).second) continue;
    if (!value->is_argument) add_operands(*value->owner);
    if (const auto source = passed.find(value); source != passed.end())
      pending.push_back(source->second);
  }
  std::vector<bool> steers;
  steers.reserve(test.arguments.size());
  for (const auto& argument : test.arguments) steers.push_back(steering.contains(argument.get()));
  return steers;
}

}  // namespace plsim::sim
