#pragma once

#include <memory>

#include "sim/exec/run.h"

namespace plsim::sim {

std::unique_ptr<Observer> race_checker(Run& run);
std::unique_ptr<Observer> semaphore_checker(Run& run);
std::unique_ptr<Observer> barrier_checker(Run& run);
std::unique_ptr<Observer> alignment_checker(Run& run);
std::unique_ptr<Observer> input_checker(Run& run);
std::unique_ptr<Observer> shared_barrier_checker(Run& run);
void check_capacity(Run& run);

void attach_checkers(Run& run);

}  // namespace plsim::sim
