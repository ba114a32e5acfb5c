#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "semantics/fidelity.h"
#include "sim/report/finding.h"
#include "sim/report/outcome.h"

namespace plsim::sim {

// In bytes.
struct Traffic {
  int64_t read = 0;
  int64_t written = 0;

  bool operator==(const Traffic&) const = default;
};

// What the first schedule of a launch did, summed over its devices.
struct Counters {
  int64_t ops = 0;
  int64_t grid_steps = 0;  // TPU grid steps or GPU blocks
  int64_t loads = 0;
  int64_t stores = 0;
  int64_t copies = 0;
  int64_t bytes_copied = 0;
  int64_t remote_bytes = 0;
  int64_t matmul_flops = 0;
  int64_t signals = 0;
  int64_t waits = 0;
  std::map<std::string_view, Traffic> traffic;  // by memory space
  int64_t peak_vmem_bytes = 0;                  // this and the next are of one core or block
  int64_t peak_smem_bytes = 0;

  bool operator==(const Counters&) const = default;
};

// An op that ran and whose bits are not fixed by a specification.
struct FidelityNote {
  std::string op;
  semantics::Fidelity fidelity;
  std::vector<ir::SourceLine> lines;
};

struct LaunchRecord {
  std::string name;
  std::string digest;  // of the kernel's IR
  std::shared_ptr<const std::string> ir;
  std::vector<int> devices;
  Counters counters;
  std::vector<Finding> findings;
  std::vector<FidelityNote> fidelity;
  std::string printed;
  int64_t schedules = 0;
  bool exhaustive = false;        // every schedule was tried
  bool replayed = false;          // the schedule given for replay fitted this launch
  bool leaves_undefined = false;  // in an output that the program does not use whole
  std::optional<Refusal> refusal;

  // A bug outranks a refusal, which it may well have caused.
  Outcome outcome() const;
  bool failed() const { return outcome() != Outcome::kClean; }
  // The weakest among the ops that ran.
  semantics::Label label() const;
};

}  // namespace plsim::sim
