#pragma once

#include <unordered_set>
#include <utility>

#include "sim/exec/actors.h"
#include "sim/exec/buffers.h"
#include "sim/exec/device.h"
#include "sim/exec/engine.h"
#include "sim/exec/horizons.h"
#include "sim/exec/lasting_semaphores.h"
#include "sim/exec/memory_system.h"
#include "sim/exec/op_counts.h"
#include "sim/exec/options.h"
#include "sim/exec/share.h"
#include "sim/report/findings.h"
#include "sim/report/launch_record.h"

namespace plsim::sim {

// Thrown to end a run at a finding that it cannot go on from.
struct Halt {};

// What a run has done, for its launch's record.
struct Tally {
  Counters counters;
  std::vector<uint8_t> executed;                         // by instruction
  std::unordered_set<const ir::Operation*> unspecified;  // met values for which no bits are fixed
  std::string printed;
  bool leaves_undefined = false;
  CountsByOp by_op;  // empty unless they are asked for
};

// Of a GPU's launch with those before and after it, through griddepcontrol.
struct Overlap {
  Knowledge earlier_launches;  // what a wait acquires
  bool has_waited = false, has_triggered = false, has_triggered_before_waiting = false;
};

// One launch under one schedule, on all the devices that take part. It only ties its parts
// together.
class Run {
  // Declared first, since buffers tell them of their end.
  std::vector<std::unique_ptr<Observer>> owned_observers_;
  std::vector<Observer*> observers_;

 public:
  Run(const Program& program, const Options& options, Scheduler& scheduler, Findings& findings);

  void attach(std::unique_ptr<Observer> observer);
  // It runs `instructions` in place of the program's. Both must outlive the run.
  void follow(Follower& observer, const Instruction* instructions);

  // Throws Halt if the launch cannot end.
  void execute();
  // All of that but judging and handing on what the devices are left with.
  void execute_threads();

  template <class Event, class... Arguments>
  void notify(Event event, const Arguments&... arguments) {
    for (Observer* observer : observers_) (observer->*event)(arguments...);
  }

  Entry entry() const;
  Place place(const Site& site) const;
  // Its number in the mesh, if the launch has several.
  std::optional<int> device_of(const Buffer& buffer) const;
  template <class Facts>
  [[noreturn]] void halt(const Findings::Key& key, const Facts& facts) {
    findings.report(key, [&] { return facts; });
    throw Halt();
  }

  // Whatever can go on for long calls this at each step. It halts a run that was cancelled.
  void heartbeat() {
    if (control_.cancelled.load(std::memory_order_relaxed)) throw Halt();
    if (++heartbeats_ % kHeartbeatsPerLook == 0) look_up();
  }

  const Program& program;
  const Options& options;
  Findings& findings;
  Follower* follower = nullptr;
  Share* share = nullptr;
  const Instruction* code = program.code.data();
  Tally tally;
  std::vector<Device> devices;
  Buffers buffers;
  MemorySystem memory;
  Horizons horizons{*this};
  LastingSemaphores lasting{*this};
  Overlap overlap;
  std::vector<std::unique_ptr<Engine>> engines;  // by the program's part
  Actors actors;

 private:
  static constexpr uint64_t kHeartbeatsPerLook = 64;

  void look_up() const;

  Control& control_;
  uint64_t heartbeats_ = 0;
};

}  // namespace plsim::sim
