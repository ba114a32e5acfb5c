#pragma once

#include "sim/exec/binder.h"

// What branches and both kinds of loop have in common.
namespace plsim::sim {

inline Binder::Slots without_first(const Binder::Slots& slots, size_t count) {
  return {slots.begin() + count, slots.end()};
}

// Binds an scf.for. `on_iteration` may emit what starts each one, and is given the index.
void emit_for(Binder& b, const ir::Operation& op,
              const std::function<void(const Slot&)>& on_iteration = {});
void jump_unless(Binder& b, const Slot& condition, Label target);

[[noreturn]] void halt_endless_loop(const Thread& t);

}  // namespace plsim::sim
