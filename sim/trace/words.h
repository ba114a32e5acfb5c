#pragma once

#include <string>

#include "sim/trace/replay.h"

// What the steps of a trace are called. Names stand in backticks, as in findings.
namespace plsim::sim::trace {

// "DMA", "TMA copy", ...; empty for what a thread does itself.
std::string_view carrier(Via via);
std::string_view carrier(const Flight& flight);
std::string_view fence_text(Proxy proxy);

// " on device 1", or nothing in a launch on one device.
std::string on_device(const Run& run, const Buffer& buffer);

// "`x[0:8, 0:128]` on device 1".
std::string elements_text(const Run& run, Footprint& footprint);

// "DMA from `x[0:8]` to `y[0:8]`".
std::string flight_text(const Run& run, const Flight& flight);

// "phase 2 has 1 of 2 arrivals and lacks 64 bytes", of the phase that is open.
std::string barrier_text(const Barrier& barrier);

// "f32[8, 128]".
std::string type_text(const ir::Type& type);

}  // namespace plsim::sim::trace
