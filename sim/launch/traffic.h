#pragma once

#include "sim/exec/run.h"

namespace plsim::sim {

// Fills in the run's counters of bytes by memory space, and its peaks.
std::unique_ptr<Observer> traffic_counter(Run& run);

// What is masked off or out of bounds does not count, and narrow elements are packed.
int64_t bytes_touched(const Footprint& footprint);

}  // namespace plsim::sim
