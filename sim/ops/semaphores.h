#pragma once

#include "sim/exec/thread.h"

// What a thread does to a semaphore, on either kind of chip.
namespace plsim::sim {

Semaphore& semaphore_at(Thread& thread, const View& view);

// Needs the thread's turn.
void signal(Thread& thread, Semaphore& semaphore, int64_t amount, Epoch epoch,
            const Knowledge& released, Visibility visibility = Visibility::kSystem);

Flow wait(Thread& thread, Semaphore& semaphore, int64_t amount, bool decrement = true,
          Visibility visibility = Visibility::kSystem);

}  // namespace plsim::sim
