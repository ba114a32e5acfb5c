#include "sim/report/findings.h"

#include <algorithm>

namespace plsim::sim {
namespace {

// Only repeats within the schedule that found it count.
const Finding& repeated(Finding& finding) {
  if (finding.schedule.empty()) ++finding.count;
  return finding;
}

}  // namespace

const Finding* Findings::repeat_of(Kind kind, const Key& key) {
  if (const auto known = indices_.find({kind, key}); known != indices_.end())
    return &repeated(findings_[known->second]);
  if (kind != Kind::kUninitialized || !key.memory) return nullptr;
  // A read that races with a copy may well see undefined values. That is no second bug.
  for (const auto& [other, index] : indices_) {
    if (other.first == Kind::kRace && other.second.memory == key.memory &&
        findings_[index].is_error())
      return &findings_[index];
  }
  return nullptr;
}

Finding Findings::under_rules(Finding finding) const {
  finding.kernel = kernel_;
  for (const WarnRule& rule : rules_) {
    if (rule.matches(finding)) finding.severity = Severity::kWarning;
  }
  return finding;
}

const Finding& Findings::add(const Key& key, Finding finding) {
  finding = under_rules(std::move(finding));
  size_t& index = indices_[{finding.kind, key}];
  const auto twin = std::ranges::find(findings_, finding.identity(), &Finding::identity);
  index = twin - findings_.begin();
  if (twin != findings_.end()) return repeated(*twin);
  // The first error is always kept, since it decides the outcome.
  const auto last = std::ranges::find(findings_.rbegin(), findings_.rend(), finding.is_error(),
                                      &Finding::is_error);
  if (findings_.size() < kMaxKept || last == findings_.rend())
    return findings_.emplace_back(std::move(finding));
  last->ends_the_list = true;
  index = findings_.rend() - last - 1;
  return *last;
}

bool Findings::has_error() const { return std::ranges::any_of(findings_, &Finding::is_error); }

void Findings::stamp(const std::string& schedule) {
  for (Finding& finding : findings_) {
    if (finding.schedule.empty()) finding.schedule = schedule;
  }
}

}  // namespace plsim::sim
