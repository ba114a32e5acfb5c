#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/operation.h"
#include "sim/site.h"

namespace plsim::sim {

enum class Kind : uint8_t {
  kRace,
  kDeadlock,
  kOutOfBounds,
  kUninitialized,
  kSemaphoreLeak,
  kMisaligned,
  kMemoryLimit,
  kBlockRevisit,
  kBarrierMisuse,
  kScheduleDependent,
  kAssertion,
};

std::string_view name(Kind kind);
// Throws BadInput, which lists the kinds, for an unknown name.
Kind kind_named(std::string_view name);

// One of the lines that a finding is about.
struct Place {
  std::string what;                   // "writes `out`"
  std::string who;                    // "device 1, block (3,)"
  std::vector<ir::SourceLine> lines;  // innermost call first; may be empty
  Agent agent;
};

struct Finding {
  Kind kind{};
  std::string message;
  std::vector<Place> places;
  std::vector<std::string> notes;
  std::string help;
  bool is_error = true;
  bool is_fatal = false;  // the run cannot go on, so no rule makes it a warning
  std::string kernel;
  std::string schedule;  // that replays it
  int64_t count = 1;     // of the times it happened
};

// Makes findings of one kind warnings. The patterns are those of a shell; empty matches all.
struct WarnRule {
  Kind kind{};
  std::string kernel;
  std::string file;  // matches the end of a path; after "./", all of it from the project's root

  bool matches(const Finding& finding) const;
};

// The text of a rule that fits `finding`, and no other file of the project.
std::string narrow_rule_for(const Finding& finding);

// The findings of one launch, with repeats merged.
class Findings {
 public:
  Findings(std::string kernel, std::span<const WarnRule> rules)
      : kernel_(std::move(kernel)), rules_(rules) {}

  // Findings with equal keys are repeats. `describe` runs for the first of them only.
  struct Key {
    Kind kind;
    const void* first = nullptr;
    const void* second = nullptr;
    const void* third = nullptr;

    auto operator<=>(const Key&) const = default;
  };
  const Finding& report(const Key& key, const std::function<Finding()>& describe);

  bool has_error() const;
  size_t size() const { return findings_.size(); }
  // Gives `schedule` to the findings that have none yet.
  void stamp(const std::string& schedule);
  std::vector<Finding> take() { return std::move(findings_); }

 private:
  std::string kernel_;
  std::span<const WarnRule> rules_;
  std::map<Key, size_t> indices_;
  std::vector<Finding> findings_;
};

}  // namespace plsim::sim
