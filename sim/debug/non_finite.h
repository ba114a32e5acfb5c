#pragma once

#include "sim/trace/recording.h"

namespace plsim::sim::debug {

struct Sought {
  bool nans, infinities;
};

// Adds a finding for the first such value that the launch has left in an output, with the op that
// made it. Only if the outputs hold one does that take a replay.
void seek_non_finite(Sought sought, std::span<const Call> calls, trace::Recording& recording,
                     const Control& control, LaunchRecord& record);

}  // namespace plsim::sim::debug
