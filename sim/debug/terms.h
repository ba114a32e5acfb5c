#pragma once

#include "sim/debug/ledger.h"

// Which elements of an op's inputs make one element of its output.
namespace plsim::sim::debug {

// One element of a datum.
struct Term {
  double number() const;
  std::string text() const { return datum->value.text(element); }
  bool is_defined() const { return datum->value.origins[element] == kDefined; }
  bool is_nan() const;
  bool is_finite() const;
  // All NaNs are alike, and the two zeros are not.
  bool equals(const Term& other) const;
  std::optional<int64_t> address() const;
  // "`x[3, 5]` on device 1", or nothing for one in registers.
  std::string location() const;
  // Nothing of the launch has written it, or no op has computed it.
  bool has_no_maker() const;

  const Datum* datum;
  int64_t element;
};

// An element as the output of an entry.
struct Making {
  enum class Sort : uint8_t {
    kMove,         // of the one term
    kElementwise,  // the terms are its operands
    kSelect,       // the mask, and the side that it picks
    kReduction,
    kProduct,  // pairs of factors, and then the accumulator if that counts
    kUnknown,  // it has no terms, though it has inputs
  };

  std::shared_ptr<const LedgerEntry> entry;
  Maker maker;
  Term result;
  Sort sort = Sort::kUnknown;
  std::vector<Term> terms;
};

// What made `term`. With `only_at_hand` it takes no replay. Empty if there is no telling.
std::optional<Making> making_of(Ledger& ledger, const Term& term, bool only_at_hand = false);

}  // namespace plsim::sim::debug
