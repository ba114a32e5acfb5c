#pragma once

#include "sim/report/finding.h"

namespace plsim::sim {

// Makes findings of one kind warnings. The patterns are those of a shell; empty matches all.
struct WarnRule {
  // Takes KIND, KIND:kernel=PATTERN or KIND:file=PATTERN. Throws BadInput.
  static WarnRule parse(const std::string& text);

  bool matches(const Finding& finding) const;

  Kind kind{};
  std::string kernel;
  std::string file;  // matches the end of a path; after "./", all of it from the project's root
};

// The text of a rule that fits `finding`, and no other file of the project.
std::string narrow_rule_for(const Finding& finding);

}  // namespace plsim::sim
