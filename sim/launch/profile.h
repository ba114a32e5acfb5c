#pragma once

#include <map>
#include <mutex>

#include "sim/exec/op_counts.h"
#include "sim/exec/program.h"

namespace plsim::sim {

// What the ops of many launches have done. Any host thread may call it.
class Profile {
 public:
  void add(const Program& program, const CountsByOp& counts);
  // Lists a kernel's ops, although it may never be launched.
  void expect(const Program& program);

  // An array with an object for each kernel and stack of calls, whether or not its ops have run.
  std::string to_json() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::shared_ptr<const Program>, CountsByOp> counts_;
};

}  // namespace plsim::sim
