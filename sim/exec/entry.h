#pragma once

#include "sim/exec/run.h"

// How the devices of a run take over from their earlier launches, and hand on to later ones.
namespace plsim::sim {

// Starts the engines, and gives their threads what they know from the start.
void enter_devices(Run& run);
void leave_devices(Run& run);

}  // namespace plsim::sim
