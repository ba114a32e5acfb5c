#include <fmt/format.h>

#include "sim/exec/run.h"
#include "sim/ops/op_sets.h"

namespace plsim::sim {
namespace {

using ir::OpCode;
using Slots = Binder::Slots;

constexpr int64_t kIterationsPerTurn = 1024;

Slots all_results(Binder& b, const ir::Operation& op) {
  Slots results;
  for (size_t i = 0; i < op.results.size(); ++i) results.push_back(b.result(i));
  return results;
}

Slots without_first(const Slots& slots, size_t count) {
  return {slots.begin() + count, slots.end()};
}

void jump_unless(Binder& b, const Slot& condition, Label target) {
  b.emit([=](Thread& t) {
    return t.integer(condition, "a branch") != 0 ? Flow::kNext : t.jump(target);
  });
}

[[noreturn]] void halt_endless_loop(const Thread& t, const ir::Operation& loop) {
  t.run.findings.report({Kind::kDeadlock, &loop}, [&] {
    return Finding{
        .message =
            fmt::format("a loop takes more than max_steps={} steps", t.run.options.max_steps),
        .places = {t.run.place({&loop, t.agent}, "is in this loop")},
        .help = "check its bounds or its condition; if it does end, raise max_steps (--max-steps)",
        .is_fatal = true};
  });
  throw Halt();
}

void bind_if(Binder& b, const ir::Operation& op) {
  const Slots results = all_results(b, op);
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

void bind_for(Binder& b, const ir::Operation& op) {
  const Slots carried = all_results(b, op);
  const Slot lower = b.operand(0);
  const Slot upper = b.operand(1);
  const Slot step = b.operand(2);
  const Slot index = b.temporary(op.operand_type(0));
  const Label top = b.label();
  const Label end = b.label();
  b.emit_moves(without_first(b.slots(op.operands), 3), carried);
  b.emit([=, &op](Thread& t) {
    const int64_t first = t.integer(lower, "a loop's bounds");
    t.set_integer(index, first);
    const int64_t stride = t.integer(step, "a loop's step");
    if (stride <= 0) throw Unsupported("a loop whose step is not positive");
    const int64_t bound = t.integer(upper, "a loop's bounds");
    if (first >= bound) return t.jump(end);
    const uint64_t later_steps = (static_cast<uint64_t>(bound) - first - 1) / stride;
    if (later_steps >= static_cast<uint64_t>(t.run.options.max_steps)) halt_endless_loop(t, op);
    return Flow::kNext;
  });
  b.place(top);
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

struct LoopBody {
  bool polls = false;   // reads a semaphore or tests a barrier
  bool writes = false;  // or does anything else that it could notice in a later iteration

  explicit LoopBody(const ir::Operation& loop) {
    ir::walk(loop, [&](const ir::Operation& op) {
      polls |= op.code == OpCode::kSemRead || op.code == OpCode::kGpuBarrierTest;
      writes |= written_ref(op) != nullptr || op.code == OpCode::kPrngBits;
    });
  }
};

bool same_values(const Thread& t, const Slots& a, const Slots& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].is_ref || std::memcmp(t.data(a[i]), t.data(b[i]), a[i].count * a[i].width) != 0)
      return false;
  }
  return true;
}

// Each loop has its own, so that an inner loop does not hide that the outer one is idle.
struct LoopState {
  explicit LoopState(Binder& b)
      : iterations(counter(b)), version(counter(b)), outer_idleness(counter(b)) {}

  static Slot counter(Binder& b) { return b.temporary({.element = ir::ElementType::kI64}); }
  static int64_t read(const Thread& t, const Slot& slot) {
    return load_integer(t.data(slot), slot.element);
  }

  Slot iterations;
  Slot version;  // of the run's gates, when this iteration began
  Slot outer_idleness;
};

// A while loop may be waiting for another thread. If an iteration saw no gate change, and it
// polls or has changed nothing itself, the thread steps back and grows idle. When only idle
// threads are left and they stay idle, that is a deadlock.
void emit_back_edge(Binder& b, const ir::Operation& loop, LoopBody body, const Slots& now,
                    const Slots& before, const LoopState& state) {
  const Label busy = b.label();
  const Label done = b.label();
  b.emit([=, &loop](Thread& t) {
    const auto version = static_cast<int64_t>(t.run.version());
    const bool quiet = LoopState::read(t, state.version) == version;
    t.set_integer(state.version, version);
    const bool repeats = quiet && !body.writes && same_values(t, now, before);
    if (repeats || (quiet && body.polls)) {
      t.idleness += repeats ? kIdlenessOfARepeat : 1;
      return Flow::kNext;
    }
    t.idleness = 0;
    const int64_t count = LoopState::read(t, state.iterations) + 1;
    if (count > t.run.options.max_steps) halt_endless_loop(t, loop);
    t.run.heartbeat();
    t.set_integer(state.iterations, count);
    return t.jump(count % kIterationsPerTurn == 0 ? busy : done);
  });
  b.emit([=](Thread& t) { return t.await_change() ? t.jump(done) : Flow::kPause; });
  b.place(busy);
  b.emit([](Thread& t) { return t.await_turn() ? Flow::kNext : Flow::kPause; });
  b.place(done);
}

void bind_while(Binder& b, const ir::Operation& op) {
  const Slots results = all_results(b, op);
  const LoopBody body(op);
  Slots carried;
  Slots previous;
  for (const ir::Value* operand : op.operands) {
    carried.push_back(b.temporary(operand->type));
    if (!body.writes) previous.push_back(b.temporary(operand->type));
  }
  const LoopState state(b);
  const Label top = b.label();
  const Label end = b.label();
  b.emit_moves(b.slots(op.operands), carried);
  b.emit([=](Thread& t) {
    t.set_integer(state.iterations, 0);
    t.set_integer(state.version, 0);
    t.set_integer(state.outer_idleness, t.idleness);
  });
  b.place(top);
  if (!body.writes) b.emit_moves(carried, previous);
  b.region(op.regions[0], carried, [&](const Slots& values) {
    b.emit_moves(without_first(values, 1), results);
    jump_unless(b, values[0], end);
  });
  b.region(op.regions[1], results, [&](const Slots& values) { b.emit_moves(values, carried); });
  emit_back_edge(b, op, body, carried, previous, state);
  b.emit_jump(top);
  b.place(end);
  b.emit([=](Thread& t) { t.idleness = LoopState::read(t, state.outer_idleness); });
}

void bind_assert(Binder& b, const ir::Operation& op) {
  b.emit([condition = b.operand(0), message = std::string(op.at("msg").as_text())](Thread& t) {
    if (t.integer(condition, "an assertion") != 0) return;
    const Finding& finding = t.run.findings.report({Kind::kAssertion, t.site().op}, [&] {
      return Finding{.message = fmt::format("a check failed: {}", message),
                     .places = {t.run.place(t.site(), "finds the condition false")}};
    });
    if (finding.is_error) throw Halt();
  });
}

}  // namespace

bool bind_control(Binder& b, const ir::Operation& op) {
  switch (op.code) {
    case OpCode::kIf:
      bind_if(b, op);
      break;
    case OpCode::kFor:
      bind_for(b, op);
      break;
    case OpCode::kWhile:
      bind_while(b, op);
      break;
    case OpCode::kAssert:
      bind_assert(b, op);
      break;
    case OpCode::kDelay:
    case OpCode::kRequestPowerState:
    case OpCode::kTraceStart:
    case OpCode::kTraceStop:
    case OpCode::kTraceValue:
      break;
    default:
      return false;
  }
  return true;
}

}  // namespace plsim::sim
