#pragma once

#include <cstdint>

// Python tells only its main thread of Ctrl-C, and under asyncio only at the next await. With this,
// any thread that waits for a launch can ask.
namespace plsim::python {

// Puts a handler for SIGINT before Python's. It is gone once the program sets one of its own.
void watch_for_ctrl_c();
uint64_t ctrl_c_count();

}  // namespace plsim::python
