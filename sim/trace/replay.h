#pragma once

#include <functional>
#include <unordered_map>

#include "sim/trace/lines.h"
#include "sim/trace/recording.h"

namespace plsim::sim::trace {

// Called now and then during long work. It throws to give the work up.
using Poll = std::function<void()>;

// A copy or a wgmma between its start and its landing.
struct Flight {
  struct End {
    View view;
    AccessKind kind;
    Via via;
  };

  int32_t started;  // the step
  std::vector<End> ends;
};

// Runs a recorded launch again, as a sequence of numbered steps. A step is what one thread does on
// one line until another actor moves, or else the landing of a flight. Every replay of a recording
// has the same steps, so the debugger goes back by starting again.
class Replay : public Follower {
 public:
  static constexpr int32_t kMaxSteps = 5'000'000;

  Replay(const Recording& recording, const LineTable& table)
      : recording_(recording), table_(table) {}

  // A subclass ends it early by throwing Halt from one of its hooks.
  void play(const Poll& poll);

  bool is_cut_short() const { return steps_ == kMaxSteps; }

  void on_access(const Access& access) override;
  void on_scope(const ScopeChange& change) override;
  void on_start(const Transfer& transfer) override;
  void before_landing(const Transfer& transfer) override;
  void on_completion(const Transfer& transfer) override;

 protected:
  // One of `thread` and `flight` is set. A step resumes if its thread began the line earlier.
  struct Start {
    const Thread* thread = nullptr;
    const Flight* flight = nullptr;
    int32_t line = 0;
    bool resumes = false;
  };

  // The run has its devices and its checkers, and has not begun.
  virtual void prepare() {}
  // It comes before `before_step`, if the instruction begins a step.
  virtual void before_instruction(const Thread& /*thread*/, size_t /*position*/) {}
  // Step number `steps()` is next.
  virtual void before_step(const Start& /*start*/) {}
  // The op has its results only if `is_complete`; it may have paused, or have more instructions.
  virtual void after_instruction(const Thread& /*thread*/, Flow /*flow*/, bool /*is_complete*/) {}
  virtual void after_flight(const Flight& /*flight*/) {}
  // The run is still there to look at. `mid_step`: a finding ended it within its last step.
  virtual void at_end(bool /*mid_step*/) {}

  int32_t steps() const { return steps_; }  // that have begun
  int32_t step() const { return steps_ - 1; }
  Run& run() const { return *run_; }
  const std::vector<const Buffer*>& buffers() const { return buffers_; }  // by serial; may be null
  const std::unordered_map<const Transfer*, Flight>& flights() const { return flights_; }

 private:
  struct Progress {
    int32_t line = 0;
    int64_t grid_step = -1;
    bool line_is_over = true;
    bool paused = false;
    size_t position = 0;
  };

  Flow execute(Thread& thread, size_t position);
  void begin(const Start& start);

  const Recording& recording_;
  const LineTable& table_;
  const Poll* poll_ = nullptr;
  Run* run_ = nullptr;
  std::vector<const Buffer*> buffers_;
  std::unordered_map<uint64_t, Progress> progress_;  // by the thread's id
  const Progress* moving_ = nullptr;
  std::unordered_map<const Transfer*, Flight> flights_;
  std::vector<Flight::End> announced_;
  int32_t steps_ = 0;
  bool mid_step_ = false;
};

}  // namespace plsim::sim::trace
