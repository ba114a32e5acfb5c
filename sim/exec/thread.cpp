#include "sim/exec/thread.h"

#include <algorithm>
#include <utility>

#include "semantics/formats.h"
#include "sim/exec/undefined_values.h"

namespace plsim::sim {

Frame::Frame(const FrameLayout& layout)
    : data(std::make_unique_for_overwrite<Line[]>(layout.bytes / sizeof(Line) + 1)),
      origins(std::make_unique_for_overwrite<Origin[]>(layout.bytes + 1)),
      tainted(std::make_unique<bool[]>(layout.slots)),
      places(std::make_unique_for_overwrite<std::byte*[]>(layout.slots)),
      refs(layout.refs) {
  for (const auto& [offset, bits] : layout.constants) {
    std::memcpy(data[offset / sizeof(Line)].bytes, &bits, sizeof bits);
  }
}

Thread::Thread(Run& run, uint64_t id, const Agent& agent)
    : Actor(id, false),
      run(run),
      agent(agent),
      timeline(run.actors.new_timeline()),
      op_(&run.program.kernel) {}

void Thread::start(std::optional<Label> position) {
  frame_ = run.actors.take_frame();
  data_ = reinterpret_cast<std::byte*>(frame_->data.get());
  jump(position.value_or(run.program.parts[agent.part].entry));
  run.actors.enlist(*this);
}

void Thread::advance() {
  if (gate_) {
    run.actors.touch(gate_->id);
    std::erase(std::exchange(gate_, nullptr)->waiters, this);
  }
  const Instruction* code = run.code;
  for (;;) {
    op_ = code[position_].op;
    run.tally.executed[position_] = 1;
    const Flow flow = code[position_].step(*this);
    if (flow == Flow::kPause) return;
    if (flow == Flow::kDone) break;
    if (flow == Flow::kNext) ++position_;
    ++run.tally.counters.ops;
  }
  run.actors.retire(*this, std::move(frame_));
  on_exit();
}

bool Thread::await_turn() {
  paused_ = !paused_;
  return !paused_;
}

bool Thread::await(Gate& gate, int64_t level) {
  if (run.follower) run.follower->on_await(gate, level);
  if (await_turn()) return true;
  gate_ = &gate;
  awaited_level_ = level;
  gate.waiters.insert(std::ranges::upper_bound(gate.waiters, level, {}, &Thread::awaited_level),
                      this);
  run.actors.set_ready(*this, can_pass());
  return false;
}

bool Thread::await_change() {
  if (await_turn()) return true;
  run.actors.park(*this);
  return false;
}

Flow Thread::jump(Label target) {
  position_ = run.program.labels[target.index];
  return Flow::kJumped;
}

void Thread::fence(Proxy proxy) {
  timeline.fence(proxy);
  run.notify(&Observer::on_fence, site(), proxy);
}

void Thread::assign(const Slot& target, const Thread& from, const Slot& source) const {
  if (source.is_ref) {
    ref(target) = from.ref(source);
    return;
  }
  if (run.follower) run.follower->on_assign(*this, target, from, &source);
  std::memcpy(data(target), from.data(source), source.count * source.width);
  tainted(target) = from.tainted(source);
  if (tainted(target))
    std::memcpy(vector(target).origins, from.vector(source).origins, source.count);
}

int64_t load_narrow_integer(const std::byte* element, ir::ElementType type) {
  const uint64_t bits = semantics::load_bits(element, type);
  const int unused = type == ir::ElementType::kI1 ? 0 : 64 - ir::bit_width(type);
  return static_cast<int64_t>(bits << unused) >> unused;
}

void Thread::check_decision(const Slot& slot, std::string_view decides) const {
  if (const Origin origin = *vector(slot).origins; origin != kDefined)
    report_undefined_decision(run, site(), origin, decides);
}

int Thread::checked_index(int64_t index, size_t count, std::string_view noun) const {
  if (index >= 0 && static_cast<size_t>(index) < count) return static_cast<int>(index);
  run.halt({op_}, NoSuchIndex{noun, index, count, run.place(site())});
}

void Thread::set_integer(const Slot& slot, int64_t value) const {
  const int unused = 64 - ir::bit_width(slot.element);
  const uint64_t bits = static_cast<uint64_t>(value) << unused >> unused;
  std::memcpy(data(slot), &bits, sizeof bits);
  tainted(slot) = false;
  if (run.follower) run.follower->on_assign(*this, slot, *this, nullptr);
}

}  // namespace plsim::sim
