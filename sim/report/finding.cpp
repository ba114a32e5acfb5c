#include "sim/report/finding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

namespace plsim::sim {
namespace {

constexpr size_t kMaxKept = 100;

constexpr std::array<std::string_view, 11> kKinds = {
    "race",           "deadlock",           "out-of-bounds", "uninitialized",
    "semaphore-leak", "misaligned",         "memory-limit",  "block-revisit",
    "barrier-misuse", "schedule-dependent", "assertion"};

// An unrolled loop repeats one mistake in many ops, all of the same lines.
bool same_lines(const Finding& a, const Finding& b) {
  const auto lines_of = [](const Finding& finding) {
    std::vector<std::pair<std::string, int>> lines;
    for (const Place& place : finding.places) {
      if (!place.lines.empty()) lines.emplace_back(place.lines[0].file, place.lines[0].line);
    }
    std::sort(lines.begin(), lines.end());
    return lines;
  };
  const auto subject = [](const Finding& finding) {
    const size_t open = finding.message.find('`');
    if (open == std::string::npos) return finding.message;
    return finding.message.substr(open, finding.message.find_first_of("`[", open + 1) - open);
  };
  return a.kind == b.kind && a.is_error == b.is_error && subject(a) == subject(b) &&
         lines_of(a) == lines_of(b);
}

// Only repeats within the schedule that found it count.
const Finding& repeated(Finding& finding) {
  if (finding.schedule.empty()) ++finding.count;
  return finding;
}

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

const Finding& Findings::report(const Key& key, const std::function<Finding()>& describe) {
  if (const auto known = indices_.find(key); known != indices_.end()) {
    return repeated(findings_[known->second]);
  }
  // A read that races with a copy may well see undefined values. That is no second bug.
  if (key.kind == Kind::kUninitialized && key.third) {
    for (const auto& [other, index] : indices_) {
      if (other.kind == Kind::kRace && other.third == key.third && findings_[index].is_error)
        return findings_[index];
    }
  }
  Finding finding = describe();
  finding.kind = key.kind;
  finding.kernel = kernel_;
  for (const WarnRule& rule : rules_) finding.is_error &= !rule.matches(finding);
  const auto twin = std::find_if(findings_.begin(), findings_.end(),
                                 [&](const Finding& other) { return same_lines(finding, other); });
  if (twin == findings_.end() && findings_.size() >= kMaxKept) {
    // The first error is always kept, since it decides the outcome.
    const auto last = std::find_if(findings_.rbegin(), findings_.rend(), [&](const Finding& other) {
      return other.is_error == finding.is_error;
    });
    if (last != findings_.rend()) {
      const std::string note = fmt::format("more were found, but a launch keeps only {}", kMaxKept);
      if (last->notes.empty() || last->notes.back() != note) last->notes.push_back(note);
      indices_[key] = findings_.rend() - last - 1;
      return *last;
    }
  }
  indices_[key] = twin - findings_.begin();
  if (twin == findings_.end()) return findings_.emplace_back(std::move(finding));
  return repeated(*twin);
}

bool Findings::has_error() const {
  return std::any_of(findings_.begin(), findings_.end(),
                     [](const Finding& f) { return f.is_error; });
}

void Findings::stamp(const std::string& schedule) {
  for (Finding& finding : findings_) {
    if (finding.schedule.empty()) finding.schedule = schedule;
  }
}

}  // namespace plsim::sim
