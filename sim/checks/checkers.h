#pragma once

#include <memory>

#include "sim/exec/run.h"

namespace plsim::sim {

std::unique_ptr<Observer> race_checker(Run& run);
std::unique_ptr<Observer> semaphore_checker(Run& run);
std::unique_ptr<Observer> barrier_checker(Run& run);
std::unique_ptr<Observer> alignment_checker(Run& run);
void check_capacity(Run& run);

inline void attach_checkers(Run& run) {
  if (!run.options.check) return;
  check_capacity(run);
  for (const auto make : {race_checker, semaphore_checker, barrier_checker, alignment_checker})
    run.attach(make(run));
}

}  // namespace plsim::sim
