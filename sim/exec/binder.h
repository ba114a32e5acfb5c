#pragma once

#include <map>
#include <type_traits>
#include <unordered_map>

#include "sim/exec/dataflow.h"
#include "sim/exec/program.h"

namespace plsim::sim {

// Turns ops into the instructions of one part of a Program. It gives each value a slot, and reuses
// the slot after the value's last use, so that a long kernel stays within the host's caches.
class Binder {
 public:
  using Slots = std::vector<Slot>;

  // Adds a part, which starts with what is emitted next.
  explicit Binder(Program& program);
  virtual ~Binder() = default;

  Part& part() const { return program_.parts[part_index]; }
  const Liveness& liveness() const { return liveness_; }
  Program& program() const { return program_; }
  const semantics::Chip& chip() const { return program_.chip; }

  Slot slot(const ir::Value* value) const { return values_.at(value); }
  Slots slots(std::span<const ir::Value* const> values) const;
  bool is_bound(const ir::Value* value) const { return values_.contains(value); }
  // Of the op being bound.
  Slot operand(size_t index) const { return slot(op_->operands[index]); }
  std::optional<Slot> optional_operand(size_t group) const;
  Slot result(size_t index = 0);
  Slots results();
  // The result of a load, which is indirect if its memory stays as it is for as long as it is used.
  Slot loaded_result();
  // The result starts as a copy of the operand, in that one's own slot if nothing else needs it.
  Slot result_from(size_t operand);
  // A slot that is the current op's until it has been bound.
  Slot temporary(const ir::Type& type);
  // Makes `value` another name for `slot`.
  void share(const ir::Value* value, Slot slot);
  Slot scalar_constant(ir::ElementType element, uint64_t bits);

  // Binds the ops of `region`, and gives the operands of its terminator to `on_yield`.
  void region(const ir::Region& region, const Slots& arguments,
              const std::function<void(const Slots&)>& on_yield = {});

  // `step` takes a Thread&, and returns a Flow or nothing.
  template <class Step>
  void emit(Step step) {
    if constexpr (std::is_void_v<std::invoke_result_t<Step, Thread&>>) {
      emit([step = std::move(step)](Thread& thread) {
        step(thread);
        return Flow::kNext;
      });
    } else {
      program_.code.push_back({std::move(step), op_});
    }
  }
  // Assigns all at once, as the arguments of a call are.
  void emit_moves(const Slots& from, const Slots& to);
  void emit_jump(Label target);

  Label label();
  void place(Label label) { program_.labels[label.index] = program_.code.size(); }

  const uint8_t part_index;

 protected:
  // Calls the function that ir/ops.def names for `op`, if this kind of core has the op.
  virtual bool define(const ir::Operation& op) = 0;

 private:
  void bind(const ir::Operation& op);
  Slot allocate(const ir::Type& type);
  Slot fresh(size_t size_class);
  void release(const Slot& slot);

  Program& program_;
  Liveness liveness_;
  const ir::Operation* op_;
  std::span<const std::unique_ptr<ir::Operation>> following_;  // it, in its region
  std::unordered_map<const ir::Value*, Slot>& values_ = program_.slots;
  std::vector<int> holders_;  // by slot index
  std::map<size_t, Slots> free_;
  std::map<uint64_t, Slot> constants_;
  Slots temporaries_;
};

}  // namespace plsim::sim
