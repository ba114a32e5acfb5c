#include "sim/exec/binder.h"

#include <utility>

#include "sim/exec/thread.h"

namespace plsim::sim {
namespace {

constexpr size_t kRefClass = 0;
constexpr size_t kAlignment = 64;
constexpr size_t kMaxFrameBytes = size_t{1} << 30;

size_t size_class(bool is_ref, size_t bytes) {
  return is_ref ? kRefClass : ir::round_up(std::max<size_t>(bytes, 1), kAlignment);
}

Slot typed(Slot slot, ir::ElementType element, int64_t count) {
  slot.element = element;
  slot.width = ir::storage_bytes(element);
  slot.count = count;
  return slot;
}

}  // namespace

Binder::Binder(Program& program)
    : part_index(program.parts.size()),
      program_(program),
      liveness_(*program.module),
      op_(&program.kernel),
      holders_(program.frame.slots) {
  place(program.parts.emplace_back(Part{label()}).entry);
}

Binder::Slots Binder::slots(std::span<const ir::Value* const> values) const {
  Slots all;
  for (const ir::Value* value : values) all.push_back(slot(value));
  return all;
}

std::optional<Slot> Binder::optional_operand(size_t group) const {
  const ir::Value* value = op_->optional(group);
  return value ? std::optional(slot(value)) : std::nullopt;
}

Slot Binder::fresh(size_t size_class) {
  FrameLayout& frame = program_.frame;
  Slot slot{.index = static_cast<uint32_t>(frame.slots++), .is_ref = size_class == kRefClass};
  slot.offset = slot.is_ref ? frame.refs++ : std::exchange(frame.bytes, frame.bytes + size_class);
  if (frame.bytes > kMaxFrameBytes) throw Unsupported("the kernel's live values exceed 1 GiB");
  holders_.push_back(1);
  return slot;
}

Slot Binder::allocate(const ir::Type& type) {
  const int64_t count = type.is_memref() ? 0 : type.count();
  const size_t size = size_class(type.is_memref(), count * ir::storage_bytes(type.element));
  Slots& spare = free_[size];
  if (spare.empty()) return typed(fresh(size), type.element, count);
  Slot slot = spare.back();
  slot.is_indirect = false;
  spare.pop_back();
  ++holders_[slot.index];
  return typed(slot, type.element, count);
}

void Binder::release(const Slot& slot) {
  if (--holders_[slot.index] == 0)
    free_[size_class(slot.is_ref, slot.count * slot.width)].push_back(slot);
}

Slot Binder::temporary(const ir::Type& type) { return temporaries_.emplace_back(allocate(type)); }

Slot Binder::result(size_t index) {
  const Slot slot = temporary(op_->result_type(index));
  share(op_->results[index].get(), slot);
  return slot;
}

Slot Binder::loaded_result() {
  constexpr int64_t kFewestBytes = 2048;
  Slot slot = temporary(op_->result_type());
  // Aliased arrays are two parameters, and one memory.
  const bool has_aliases =
      std::ranges::any_of(program_.signature.aliased_input, [](int input) { return input >= 0; });
  slot.is_indirect = slot.count * slot.width >= kFewestBytes &&
                     liveness_.keeps_its_memory(*op_, following_, has_aliases);
  share(op_->results[0].get(), slot);
  return slot;
}

Slot Binder::result_from(size_t operand) {
  const ir::Value* value = op_->operands[operand];
  const Slot source = slot(value);
  const bool is_last_use = !value->is_argument && value->owner->parent == op_->parent &&
                           holders_[source.index] == 1 && !source.is_indirect &&
                           value->type.rank() > 0 &&
                           std::ranges::count(op_->operands, value) == 1 &&
                           std::ranges::count(liveness_.dying_after(*op_), value) > 0;
  if (is_last_use) {
    share(op_->results[0].get(), source);
    return source;
  }
  const Slot target = result();
  emit([source, target](Thread& thread) { thread.assign(target, thread, source); });
  return target;
}

Binder::Slots Binder::results() {
  Slots all;
  for (size_t i = 0; i < op_->results.size(); ++i) all.push_back(result(i));
  return all;
}

void Binder::share(const ir::Value* value, Slot slot) {
  values_[value] = typed(slot, value->type.element, slot.count);
  if (liveness_.is_used(value)) ++holders_[slot.index];
}

Slot Binder::scalar_constant(ir::ElementType element, uint64_t bits) {
  const auto [entry, is_new] = constants_.try_emplace(bits);
  if (is_new) {
    entry->second = fresh(kAlignment);
    program_.frame.constants.emplace_back(entry->second.offset, bits);
  }
  return typed(entry->second, element, 1);
}

void Binder::bind(const ir::Operation& op) {
  if (define(op)) return;
  if (const ir::Attribute* reason = op.find("plsim.unsupported")) {
    throw Unsupported(std::string(reason->as_text()));
  }
  throw Unsupported("plsim has no model of this op on " + std::string(chip().name));
}

void Binder::region(const ir::Region& region, const Slots& arguments,
                    const std::function<void(const Slots&)>& on_yield) {
  for (size_t i = 0; i < arguments.size(); ++i) share(region.arguments[i].get(), arguments[i]);
  const ir::Operation* outer = op_;
  for (const auto& op : region.ops) {
    if (liveness_.is_dead(*op)) continue;
    op_ = op.get();
    following_ = {&op + 1, region.ops.data() + region.ops.size()};
    const size_t outer_temporaries = temporaries_.size();
    try {
      if (ir::info(op->code).rule != ir::Rule::kTerminator) {
        bind(*op);
      } else if (on_yield) {
        on_yield(slots(op->operands));
      }
    } catch (const Unsupported& error) {
      // An op with regions passes on what the op inside it said.
      if (op_ != op.get()) throw;
      refuse(*op, error.what());
    } catch (const BadInput& error) {
      if (op_ != op.get()) throw;
      throw ir::IrError(op->position, op->name + ": " + error.what());
    }
    for (; temporaries_.size() > outer_temporaries; temporaries_.pop_back())
      release(temporaries_.back());
    for (const ir::Value* value : liveness_.dying_after(*op)) release(slot(value));
  }
  op_ = outer;
}

void Binder::emit_moves(const Slots& from, const Slots& to) {
  std::vector<std::pair<Slot, Slot>> saves;
  std::vector<std::pair<Slot, Slot>> moves;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i].index == to[i].index) continue;
    Slot source = from[i];
    if (std::any_of(to.begin(), to.end(),
                    [&](const Slot& target) { return target.index == source.index; })) {
      using Kind = ir::Type::Kind;
      source = temporary(
          {source.is_ref ? Kind::kMemRef : Kind::kVector, source.element, {source.count}});
      saves.emplace_back(from[i], source);
    }
    moves.emplace_back(source, to[i]);
  }
  moves.insert(moves.begin(), saves.begin(), saves.end());
  if (moves.empty()) return;
  emit([moves](Thread& thread) {
    for (const auto& [source, target] : moves) thread.assign(target, thread, source);
  });
}

void Binder::emit_jump(Label target) {
  emit([target](Thread& thread) { return thread.jump(target); });
}

Label Binder::label() {
  program_.labels.push_back(0);
  return {program_.labels.size() - 1};
}

}  // namespace plsim::sim
