#pragma once

#include "sim/launch/arrays.h"

namespace plsim::sim {

// Runs a kernel on the devices of `calls` under each schedule that `options` asks for. The first
// schedule gives the outputs and the devices' new state. `number` counts the earlier launches of
// that name on the first device. If it throws, the record still has what was found.
void launch(const Program& program, const Options& options, std::span<const Call> calls,
            std::vector<DeviceState>& states, uint64_t number, LaunchRecord& record);

}  // namespace plsim::sim
