#pragma once

#include "semantics/host_threads.h"

namespace plsim {

class ThreadCount {
 public:
  explicit ThreadCount(int count) { semantics::set_host_threads(count); }
  ~ThreadCount() { semantics::set_host_threads(before_); }

 private:
  int before_ = semantics::host_threads();
};

}  // namespace plsim
