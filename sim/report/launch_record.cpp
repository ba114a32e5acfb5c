#include "sim/report/launch_record.h"

#include <algorithm>

namespace plsim::sim {

Outcome LaunchRecord::outcome() const {
  if (std::ranges::any_of(findings, &Finding::is_error)) return Outcome::kBug;
  return refusal ? refusal->outcome : Outcome::kClean;
}

semantics::Label LaunchRecord::label() const {
  semantics::Label weakest = semantics::Label::kExact;
  for (const FidelityNote& note : fidelity) weakest = std::max(weakest, note.fidelity.label);
  return weakest;
}

}  // namespace plsim::sim
