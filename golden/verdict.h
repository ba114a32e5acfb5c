#pragma once

#include <functional>

#include "golden/difference.h"
#include "golden/file.h"
#include "sim/report/launch_record.h"

namespace plsim::golden {

struct Rules {
  std::optional<Tolerance> tolerance;  // replaces the default where no claim is bit for bit
  bool allow_changed_kernel = false;
  std::string chip;                 // to simulate instead of the file's
  std::vector<sim::WarnRule> warn;  // besides the file's
  std::shared_ptr<sim::Control> control = std::make_shared<sim::Control>();
};

enum class Outcome : uint8_t {
  kSame,
  kClose,  // some bits differ, as far as they may
  kDiffers,
  kChangedKernel,
  kBug,
  kBadInput,
  kUnsupported,
  kInternalError,
};

struct Verdict {
  std::string name;
  Outcome outcome = Outcome::kSame;
  std::string reason;  // for an outcome that no difference explains
  std::string kernel;
  std::string chip;
  size_t devices = 0;
  std::string expected_by, actual_by;
  std::optional<semantics::Label> fidelity;
  std::string rule;  // how the outputs were compared, and why so
  std::vector<std::string> notes;
  std::vector<Difference> differences;
  std::vector<sim::LaunchRecord> launches;  // that were simulated to reach it
};

// A golden file that is read only when it is needed, so that a bad one is a verdict like any other.
struct Input {
  std::string name;
  std::function<Golden()> read;

  static Input file(const std::filesystem::path& path);
};

// Simulates the launch again, and compares its outputs with the recorded ones.
Verdict check(const Input& input, const Rules& rules);

// Compares two recordings of one launch.
Verdict compare(const Input& expected, const Input& actual, const Rules& rules);

}  // namespace plsim::golden
