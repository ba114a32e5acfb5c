#pragma once

#include <memory>
#include <string>

#include "sim/machine.h"

namespace plsim::python {

// The machine that launches go to, or null outside a `simulate` block.
void set_machine(std::shared_ptr<sim::Machine> machine);
std::shared_ptr<sim::Machine> current_machine();

// Until the next set_machine, the launches that a cancelled machine skips end their XLA program,
// even on several devices. That is safe only if the program has no collectives.
void let_launches_fail(const sim::Machine& machine);

// Compiles kernel IR, or finds it compiled. `digest` stands for the chip and the text.
std::shared_ptr<const sim::Program> compiled(const semantics::Chip& chip, const std::string& digest,
                                             std::string_view text);

// Makes launches of `digest` run `text`, also those of functions that are compiled already.
void substitute(const semantics::Chip& chip, const std::string& digest, std::string_view text);

// The XLA_FFI_Handler of a launch.
//   operands: a token, the device's index in the mesh, the inputs
//   results: a token, the outputs
//   attributes: chip, digest and ir (strings), and may_fail (bool)
void* launch_handler();
void* command_handler();

}  // namespace plsim::python
