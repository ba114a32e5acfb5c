#pragma once

#include <vector>

#include "sim/exec/run.h"

namespace plsim::sim {

// Reports who waits for how much of what, and what has arrived.
[[noreturn]] void halt_at_deadlock(Run& run, std::vector<Thread*> stuck);

// For a thread that cannot move.
Wait wait_of(const Thread& thread);

}  // namespace plsim::sim
