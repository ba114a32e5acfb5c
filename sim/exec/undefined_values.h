#pragma once

#include "sim/exec/run.h"

// The two uses of an undefined value that are bugs. Computing with one is not.
namespace plsim::sim {

// `decides` completes "an undefined value decides ...".
void report_undefined_decision(Run& run, const Site& site, Origin origin, std::string_view decides);

void report_undefined_output(Run& run, const Buffer& output);

}  // namespace plsim::sim
