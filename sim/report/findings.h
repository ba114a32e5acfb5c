#pragma once

#include <map>
#include <span>
#include <type_traits>

#include "sim/report/facts.h"
#include "sim/report/warn_rule.h"

namespace plsim::sim {

// The findings of one launch, with repeats merged.
class Findings {
 public:
  static constexpr size_t kMaxKept = 100;

  Findings(std::string kernel, std::span<const WarnRule> rules)
      : kernel_(std::move(kernel)), rules_(rules) {}

  // Tells a repeat quickly, by the addresses of what is involved, such as ops and allocations.
  struct Key {
    const void* first = nullptr;
    const void* second = nullptr;
    const void* memory = nullptr;  // the allocation of a race, or that undefined values came from

    auto operator<=>(const Key&) const = default;
  };

  // `gather` gives a struct of facts.h. It runs only for the first with its kind and key.
  template <class Gather>
  const Finding& report(const Key& key, Gather gather) {
    using Facts = std::invoke_result_t<Gather>;
    if (const Finding* known = repeat_of(Facts::kKind, key)) return *known;
    return add(key, finding_of(gather()));
  }

  // Reports as an error what would be a warning, unless a rule says otherwise.
  template <class Facts>
  void insist(const Key& key, const Facts& facts) {
    Finding finding = finding_of(facts);
    finding.severity = Severity::kError;
    add(key, std::move(finding));
  }

  // The finding as it would be reported, with the rules applied. It is not kept.
  template <class Facts>
  Finding judge(const Facts& facts) const {
    return under_rules(finding_of(facts));
  }

  bool has_error() const;
  size_t size() const { return findings_.size(); }
  // Gives `schedule` to the findings that have none yet.
  void stamp(const std::string& schedule);
  std::vector<Finding> take() { return std::move(findings_); }

 private:
  template <class Facts>
  static Finding finding_of(const Facts& facts) {
    Finding finding{word(facts), facts, Facts::kKind};
    if constexpr (requires { facts.severity(); }) finding.severity = facts.severity();
    if constexpr (requires { facts.buffer(); }) finding.buffer = facts.buffer();
    return finding;
  }

  Finding under_rules(Finding finding) const;
  const Finding* repeat_of(Kind kind, const Key& key);
  const Finding& add(const Key& key, Finding finding);

  std::string kernel_;
  std::span<const WarnRule> rules_;
  std::map<std::pair<Kind, Key>, size_t> indices_;
  std::vector<Finding> findings_;
};

}  // namespace plsim::sim
