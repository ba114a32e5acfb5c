#pragma once

#include "sim/exec/run.h"

// The two uses of an undefined value that are bugs. Computing with one is not.
namespace plsim::sim {

// `decides` completes "an undefined value decides ...".
void report_undefined_decision(Run& run, const Site& site, Origin origin, std::string_view decides);

// Reports the undefined values in the outputs that the program uses whole, and hands on the others.
void judge_outputs(Run& run, Device& device);
void inherit_undefined(Buffer& input, const ArrayPast& past);

}  // namespace plsim::sim
