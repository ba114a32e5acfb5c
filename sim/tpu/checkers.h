#pragma once

#include "sim/exec/run.h"
#include "sim/tpu/kernel.h"

// The checks that only a TPU needs. Each is null if the kernel has nothing for it to check.
namespace plsim::sim::tpu {

std::unique_ptr<Observer> alias_checker(Run& run, const Kernel& kernel);
std::unique_ptr<Observer> table_checker(Run& run, const Kernel& kernel);
std::unique_ptr<Observer> annotation_checker(Run& run, const Kernel& kernel);

}  // namespace plsim::sim::tpu
