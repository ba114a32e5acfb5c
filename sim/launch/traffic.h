#pragma once

#include "sim/exec/run.h"

namespace plsim::sim {

// Fills in the run's counters of bytes by memory space, and its peaks.
std::unique_ptr<Observer> traffic_counter(Run& run);

}  // namespace plsim::sim
