#include "sim/ops/control.h"

#include "sim/exec/run.h"
#include "sim/ops/ops.h"

namespace plsim::sim {

using Slots = Binder::Slots;

void jump_unless(Binder& b, const Slot& condition, Label target) {
  b.emit([=](Thread& t) {
    return t.integer(condition, "a branch") != 0 ? Flow::kNext : t.jump(target);
  });
}

void halt_endless_loop(const Thread& t) {
  t.run.halt({t.site().op}, EndlessLoop{t.run.place(t.site()), t.run.options.max_steps});
}

// pl.when and lax.cond.
void scf_if(Binder& b, const ir::Operation& op) {
  const Slots results = b.results();
  const auto yield = [&](const Slots& values) { b.emit_moves(values, results); };
  const Label otherwise = b.label();
  const Label end = b.label();
  jump_unless(b, b.operand(0), otherwise);
  b.region(op.regions[0], {}, yield);
  b.emit_jump(end);
  b.place(otherwise);
  b.region(op.regions[1], {}, yield);
  b.place(end);
}

// pl.loop and lax.fori_loop. One that would take more than max_steps is reported before it starts.
void scf_for(Binder& b, const ir::Operation& op) { emit_for(b, op); }

void emit_for(Binder& b, const ir::Operation& op,
              const std::function<void(const Slot&)>& on_iteration) {
  const Slots carried = b.results();
  const Slot lower = b.operand(0);
  const Slot upper = b.operand(1);
  const Slot step = b.operand(2);
  const Slot index = b.temporary(op.operand_type(0));
  const Label top = b.label();
  const Label end = b.label();
  b.emit_moves(without_first(b.slots(op.operands), 3), carried);
  b.emit([=](Thread& t) {
    const int64_t first = t.integer(lower, "a loop's bounds");
    t.set_integer(index, first);
    const int64_t stride = t.integer(step, "a loop's step");
    if (stride <= 0) throw Unsupported("a loop whose step is not positive");
    const int64_t bound = t.integer(upper, "a loop's bounds");
    if (first >= bound) return t.jump(end);
    const uint64_t later_steps = (static_cast<uint64_t>(bound) - first - 1) / stride;
    if (later_steps >= static_cast<uint64_t>(t.run.options.max_steps)) halt_endless_loop(t);
    return Flow::kNext;
  });
  b.place(top);
  if (on_iteration) on_iteration(index);
  Slots arguments = carried;
  arguments.insert(arguments.begin(), index);
  b.region(op.regions[0], arguments, [&](const Slots& values) { b.emit_moves(values, carried); });
  b.emit([=](Thread& t) {
    const auto read = [&](const Slot& slot) { return load_integer(t.data(slot), slot.element); };
    int64_t next = 0;
    if (__builtin_add_overflow(read(index), read(step), &next) || next >= read(upper))
      return Flow::kNext;
    t.run.heartbeat();
    t.set_integer(index, next);
    return t.jump(top);
  });
  b.place(end);
}

}  // namespace plsim::sim
