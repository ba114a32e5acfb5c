#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plsim::sim {

// The values are the exit codes of plsim and plsim-ir.
enum class Outcome : uint8_t { kClean, kBug, kBadInput, kUnsupported, kInternalError };

// Why something was not simulated to its end.
struct Refusal {
  // Of the exception that is being handled. `subject` is what was worked on, such as "`matmul`".
  static Refusal of_current_exception(std::string_view subject);
  static Refusal internal_error(std::string_view subject, std::string_view cause);

  // As BadInput, Unsupported or InternalError.
  [[noreturn]] void raise() const;

  bool operator==(const Refusal&) const = default;

  Outcome outcome;
  std::string reason;
};

}  // namespace plsim::sim
