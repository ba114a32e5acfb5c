#pragma once

#include <string>

#include "sim/memory/buffer.h"
#include "sim/report/facts.h"

namespace plsim::sim {

// Runs one part of a program on the cores of one kind, on every device of the launch.
class Engine {
 public:
  virtual ~Engine() = default;

  // Makes the first actors, and the buffers that peers may reach before those run.
  virtual void start() = 0;
  virtual void finish() = 0;
  virtual Buffer& unit_buffer(const Allocation& allocation, int device, int unit) = 0;
  // Without the device: "core 1, grid step (0, 3)".
  virtual std::string describe(const Agent& agent) const = 0;
  // The agent's TPU grid step or GPU block; empty if it is in none.
  virtual ir::Shape grid_index(const Agent& agent) const = 0;
  // The unit whose buffer `unit` uses: itself, unless several share one.
  virtual int holder(const Allocation& /*allocation*/, int unit) const { return unit; }
  // These add what only the engine knows.
  virtual void explain(Race& /*race*/) const {}
  virtual void explain(Deadlock& /*deadlock*/) const {}
};

}  // namespace plsim::sim
