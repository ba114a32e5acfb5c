#include "sim/report/finding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

namespace plsim::sim {
namespace {

constexpr std::array<std::string_view, 13> kKinds = {
    "race",       "deadlock",         "out-of-bounds", "uninitialized",  "semaphore-leak",
    "misaligned", "memory-limit",     "block-revisit", "barrier-misuse", "schedule-dependent",
    "assertion",  "compiler-refusal", "non-finite"};

}  // namespace

std::string_view name(Kind kind) { return kKinds[static_cast<size_t>(kind)]; }

Kind kind_named(std::string_view name) {
  std::string key = boost::to_lower_copy(boost::trim_copy(std::string(name)));
  std::replace(key.begin(), key.end(), '_', '-');
  const auto* found = std::find(kKinds.begin(), kKinds.end(), key);
  if (found != kKinds.end()) return static_cast<Kind>(found - kKinds.begin());
  throw BadInput(
      fmt::format("unknown kind of finding '{}'; plsim knows {}", name, fmt::join(kKinds, ", ")));
}

Finding::Identity Finding::identity() const {
  Identity identity{kind, is_error(), kernel, buffer};
  for (const Place& place : places) {
    if (!place.lines.empty()) identity.lines.emplace_back(place.lines[0].file, place.lines[0].line);
  }
  std::ranges::sort(identity.lines);
  return identity;
}

}  // namespace plsim::sim
