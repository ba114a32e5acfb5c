#include "sim/exec/run.h"
#include "sim/ops/control.h"
#include "sim/ops/ops.h"

namespace plsim::sim {
namespace {

constexpr int64_t kIterationsPerTurn = 1024;

// Each loop has counters of its own, so that an inner loop does not hide that the outer one is
// idle.
class Counter {
 public:
  explicit Counter(Binder& b) : slot_(b.temporary({.element = ir::ElementType::kI64})) {}

  int64_t get(const Thread& t) const { return load_integer(t.data(slot_), slot_.element); }
  int64_t set(const Thread& t, int64_t value) const {
    t.set_integer(slot_, value);
    return value;
  }

 private:
  Slot slot_;
};

// Tells whether a while loop is only waiting for another thread.
class Waiting {
 public:
  Waiting(Binder& b, const ir::Operation& loop, const Binder::Slots& carried)
      : iterations_(b), repeats_(b), version_(b), outer_idleness_(b), carried_(carried) {
    const ir::Effects effects = effects_within(loop, b.liveness());
    const bool uses_state = effects.has(ir::Effects::kUsesCoreState);
    polls_ = effects.polls != 0;
    writes_ = effects.writes != 0 || uses_state;
    sees_own_changes_ = (effects.writes != 0 && effects.reads != 0) || uses_state;
    if (writes_ && !polls_) return;
    steers_ = steering_values(loop);
    for (const ir::Value* operand : loop.operands) previous_.push_back(b.temporary(operand->type));
  }

  void enter(Thread& t) const {
    for (const Counter& counter : {iterations_, repeats_, version_}) counter.set(t, 0);
    outer_idleness_.set(t, t.idleness);
  }
  void leave(Thread& t) const { t.idleness = outer_idleness_.get(t); }

  void emit_start_of_iteration(Binder& b) const {
    if (!previous_.empty()) b.emit_moves(carried_, previous_);
  }

  // Whether the iteration that has just ended saw no gate change, and either polled or changed
  // nothing itself. Actors::halt_if_stuck goes by what this leaves in the thread.
  bool was_idle(Thread& t) const {
    const auto version = static_cast<int64_t>(t.run.actors.version());
    const bool quiet = version_.get(t) == version;
    version_.set(t, version);
    const bool changed_nothing = quiet && !writes_ && carries_the_same(t, false);
    const bool is_idle = changed_nothing || (quiet && polls_);
    const bool came_back = is_idle && !sees_own_changes_ && carries_the_same(t, true);
    t.repeats = repeats_.set(t, came_back ? repeats_.get(t) + 1 : 0);
    t.idleness = !is_idle ? 0 : t.idleness + (changed_nothing ? Thread::kIdlenessOfARepeat : 1);
    return is_idle;
  }

  int64_t count_busy_iteration(const Thread& t) const {
    return iterations_.set(t, iterations_.get(t) + 1);
  }

 private:
  bool carries_the_same(const Thread& t, bool only_steering) const {
    for (size_t i = 0; i < carried_.size(); ++i) {
      const Slot& now = carried_[i];
      if (only_steering && !steers_[i]) continue;
      if (now.is_ref || std::memcmp(t.data(now), t.data(previous_[i]), now.count * now.width) != 0)
        return false;
    }
    return true;
  }

  Counter iterations_, repeats_;
  Counter version_;  // of the run's gates, when this iteration began
  Counter outer_idleness_;
  Binder::Slots carried_, previous_;
  std::vector<bool> steers_;
  bool polls_, writes_, sees_own_changes_;
};

// An idle thread steps back until something changes. A busy one lets others move now and then.
void emit_back_edge(Binder& b, const Waiting& waiting) {
  const Label busy = b.label();
  const Label done = b.label();
  b.emit([=](Thread& t) {
    if (waiting.was_idle(t)) return Flow::kNext;
    const int64_t count = waiting.count_busy_iteration(t);
    if (count > t.run.options.max_steps) halt_endless_loop(t);
    t.run.heartbeat();
    return t.jump(count % kIterationsPerTurn == 0 ? busy : done);
  });
  b.emit([=](Thread& t) { return t.await_change() ? t.jump(done) : Flow::kPause; });
  b.place(busy);
  b.emit([](Thread& t) { return t.await_turn() ? Flow::kNext : Flow::kPause; });
  b.place(done);
}

}  // namespace

// lax.while_loop: the first region tests the carried values, and the second makes the next ones.
void scf_while(Binder& b, const ir::Operation& op) {
  const Binder::Slots results = b.results();
  Binder::Slots carried;
  for (const ir::Value* operand : op.operands) carried.push_back(b.temporary(operand->type));
  const Waiting waiting(b, op, carried);
  const Label top = b.label();
  const Label end = b.label();
  b.emit_moves(b.slots(op.operands), carried);
  b.emit([=](Thread& t) { waiting.enter(t); });
  b.place(top);
  waiting.emit_start_of_iteration(b);
  b.region(op.regions[0], carried, [&](const Binder::Slots& values) {
    b.emit_moves(without_first(values, 1), results);
    jump_unless(b, values[0], end);
  });
  b.region(op.regions[1], results,
           [&](const Binder::Slots& values) { b.emit_moves(values, carried); });
  emit_back_edge(b, waiting);
  b.emit_jump(top);
  b.place(end);
  b.emit([=](Thread& t) { waiting.leave(t); });
}

}  // namespace plsim::sim
