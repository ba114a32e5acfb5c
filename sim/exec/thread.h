#pragma once

#include <cstring>
#include <memory>
#include <string_view>

#include "sim/exec/program.h"
#include "sim/memory/vector.h"
#include "sim/memory/view.h"
#include "sim/schedule/scheduler.h"

namespace plsim::sim {

int64_t load_narrow_integer(const std::byte* element, ir::ElementType type);

// Sign-extends, except that a boolean is 0 or 1.
inline int64_t load_integer(const std::byte* element, ir::ElementType type) {
  if (type == ir::ElementType::kI32) return *reinterpret_cast<const int32_t*>(element);
  if (ir::bit_width(type) == 64) return *reinterpret_cast<const int64_t*>(element);
  return load_narrow_integer(element, type);
}

// The values of one thread.
struct Frame {
  explicit Frame(const FrameLayout& layout);

  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::unique_ptr<Line[]> data;
  std::unique_ptr<Origin[]> origins;  // at the same offsets; untouched while all is defined
  std::unique_ptr<bool[]> tainted;
  std::unique_ptr<std::byte*[]> places;  // of the indirect slots
  std::vector<View> refs;
};

// A TPU core, a GPU warpgroup or a warp: explicit state, which the scheduler advances.
class Thread : public Actor {
 public:
  Thread(Run& run, uint64_t id, const Agent& agent);

  // Takes a frame and becomes ready to run from `position`, or else from the start of its part.
  void start(std::optional<Label> position = std::nullopt);
  void advance() override;
  Site site() const { return {op_, agent}; }

  std::byte* data(const Slot& slot) const {
    return slot.is_indirect ? frame_->places[slot.index] : data_ + slot.offset;
  }
  // Has an indirect slot stand for `memory`, or if that is null for its own place in the frame.
  void point(const Slot& slot, std::byte* memory) const {
    frame_->places[slot.index] = memory ? memory : data_ + slot.offset;
  }
  bool& tainted(const Slot& slot) const { return frame_->tainted[slot.index]; }
  Vector vector(const Slot& slot) const {
    return {data(slot), frame_->origins.get() + slot.offset, &tainted(slot), slot.count};
  }
  View& ref(const Slot& slot) const { return frame_->refs[slot.offset]; }
  void assign(const Slot& target, const Thread& from, const Slot& source) const;

  // A signed scalar on which something depends: `decides` says what, in case it is undefined.
  int64_t integer(const Slot& slot, std::string_view decides) const {
    if (tainted(slot)) check_decision(slot, decides);
    return load_integer(data(slot), slot.element);
  }
  // Halts unless there is such a device, core or the like among `count`.
  int checked_index(int64_t index, size_t count, std::string_view noun) const;
  void set_integer(const Slot& slot, int64_t value) const;

  Flow jump(Label target);
  void fence(Proxy proxy);

  // An op that others can observe calls one of these first, and returns Flow::kPause if it gets
  // false. It runs again once the gate has reached the level and the scheduler picks the thread.
  bool await(Gate& gate, int64_t level);
  bool await_turn();
  // Steps back until something changes, or nothing else can move.
  bool await_change();

  const Gate* gate() const { return gate_; }
  int64_t awaited_level() const { return awaited_level_; }
  bool can_pass() const { return !gate_ || gate_->level >= awaited_level_; }
  // What it waits for, if its gate is no element of a buffer.
  virtual Wait wait_without_buffer() const { return {Wait::On::kOwnUnit}; }
  bool is_running() const { return frame_ != nullptr; }

  Run& run;
  Agent agent;
  Timeline timeline;
  uint64_t transfers_started = 0;
  // Of the while loop that it is in (see ops/while_loop.cpp): how long it has polled in vain, and
  // how many iterations in a row have come back to where they began.
  int64_t idleness = 0;
  int64_t repeats = 0;
  static constexpr int64_t kIdlenessOfARepeat = 1000;

 protected:
  virtual void on_exit() = 0;

 private:
  void check_decision(const Slot& slot, std::string_view decides) const;

  std::unique_ptr<Frame> frame_;
  std::byte* data_ = nullptr;
  size_t position_ = 0;
  const ir::Operation* op_;
  Gate* gate_ = nullptr;
  int64_t awaited_level_ = 0;
  bool paused_ = false;
};

}  // namespace plsim::sim
