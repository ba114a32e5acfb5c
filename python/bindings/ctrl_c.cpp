#include "ctrl_c.h"

#include <atomic>
#include <csignal>

namespace plsim::python {
namespace {

std::atomic<uint64_t> count = 0;
std::atomic<void (*)(int)> next_handler = nullptr;

void on_interrupt(int number) {
  ++count;
  next_handler.load()(number);
}

}  // namespace

void watch_for_ctrl_c() {
  struct sigaction action {};
  sigaction(SIGINT, nullptr, &action);
  const auto current = action.sa_handler;
  if (current == on_interrupt || current == SIG_DFL || current == SIG_IGN ||
      (action.sa_flags & SA_SIGINFO) != 0) {
    return;
  }
  next_handler = current;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

uint64_t ctrl_c_count() { return count; }

}  // namespace plsim::python
