#pragma once

#include <any>
#include <cstdint>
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
  kCompilerRefusal,
  kNonFinite,
};

std::string_view name(Kind kind);
// Throws BadInput, which lists the kinds, for an unknown name.
Kind kind_named(std::string_view name);

enum class Severity : uint8_t {
  kWarning,
  kError,
  kFatal,  // the run cannot go on, so no rule makes it a warning
};

// A thread at a line.
struct Place {
  std::string who;                    // "device 1, block (3,)"
  std::vector<ir::SourceLine> lines;  // innermost call first; may be empty
  Agent agent;
};

// The facts of a finding in English. Nothing but the output depends on it.
struct Wording {
  struct Step : Place {
    std::string what;  // "writes `out`"
  };

  std::string message;
  std::vector<Step> places;
  std::vector<std::string> notes;
  std::string help;
};

struct Finding : Wording {
  // Findings with equal identities are repeats: an unrolled loop makes one mistake in many ops.
  struct Identity {
    Kind kind;
    bool is_error;
    std::string kernel, buffer;
    std::vector<std::pair<std::string, int>> lines;

    bool operator==(const Identity&) const = default;
  };

  Identity identity() const;
  bool is_error() const { return severity != Severity::kWarning; }

  std::any facts;  // a struct of sim/report/facts.h
  Kind kind{};
  Severity severity = Severity::kError;
  std::string kernel;
  std::string buffer;          // that it is about, if any
  std::string schedule;        // that replays it
  int64_t count = 1;           // of the times it happened
  bool ends_the_list = false;  // there were more than a launch keeps
};

}  // namespace plsim::sim
