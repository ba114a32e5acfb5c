#include "sim/schedule/schedule.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <sstream>

#include "ir/errors.h"

namespace plsim::sim {
namespace {

constexpr std::array<std::string_view, 6> kPolicies = {"random", "priority", "earliest",
                                                       "latest", "lockstep", "path"};
constexpr std::string_view kLazy = "_lazy";

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

std::string cleaned(std::string_view text) {
  return boost::to_lower_copy(boost::trim_copy(std::string(text)));
}

}  // namespace

Policy policy_named(std::string_view name) {
  const auto* last = kPolicies.end() - 1;  // a path is not something to ask for by name
  const auto* found = std::find(kPolicies.begin(), last, cleaned(name));
  if (found != last) return static_cast<Policy>(found - kPolicies.begin());
  throw BadInput(fmt::format("unknown scheduling policy '{}'; plsim knows {}", name,
                             fmt::join(kPolicies.begin(), last, ", ")));
}

std::string Schedule::to_string() const {
  return fmt::format(
      "v1.{:08x}.{}.{}{}.{}.{:08x}", kernel, launch, kPolicies[static_cast<size_t>(policy)],
      is_lazy ? kLazy : "",
      policy == Policy::kPath ? fmt::to_string(fmt::join(path, "-")) : fmt::to_string(seed),
      fingerprint);
}

Schedule Schedule::parse(std::string_view text) {
  const auto malformed = [&] {
    return BadInput(
        fmt::format("'{}' is not a schedule in a format that this plsim reads (v1)", text));
  };
  const auto number = [&](const std::string& digits, int base) {
    uint64_t value = 0;
    const char* end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
    if (error != std::errc() || stop != end) throw malformed();
    return value;
  };
  const auto hash = [&](const std::string& digits) {
    if (digits.size() != 8) throw malformed();
    return static_cast<uint32_t>(number(digits, 16));
  };
  const std::vector<std::string> fields = split(cleaned(text), '.');
  if (fields.size() != 6 || fields[0] != "v1") throw malformed();
  Schedule schedule{
      .kernel = hash(fields[1]), .launch = number(fields[2], 10), .fingerprint = hash(fields[5])};
  if (fields[3] == kPolicies.back()) {
    schedule.policy = Policy::kPath;
    for (const std::string& step : split(fields[4], '-')) schedule.path.push_back(number(step, 10));
  } else {
    schedule.is_lazy = fields[3].ends_with(kLazy);
    schedule.policy =
        policy_named(fields[3].substr(0, fields[3].size() - (schedule.is_lazy ? kLazy.size() : 0)));
    schedule.seed = number(fields[4], 10);
  }
  return schedule;
}

}  // namespace plsim::sim
