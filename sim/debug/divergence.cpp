#include "sim/debug/divergence.h"

#include "sim/debug/value_words.h"

namespace plsim::sim::debug {
namespace {

using Cause = Divergence::Cause;
using Sort = Making::Sort;

std::vector<uint8_t> differences_of(const Datum& first, const Datum& second) {
  std::vector<uint8_t> flags(first.value.origins.size());
  for (int64_t i = 0; i < std::ssize(flags); ++i) flags[i] = !Term{&first, i}.equals({&second, i});
  return flags;
}

// One run, as it is followed backwards.
struct Side {
  void go_to(const Term& next) {
    holder = making ? making->entry : nullptr;
    term = next;
    making = making_of(ledger, term);
    if (making && making->entry->op->code == ir::OpCode::arith_constant) making.reset();
  }

  // Whether it only hands on a value, perhaps in a wider type.
  bool hands_on() const {
    return making && making->terms.size() == 1 && making->terms[0].equals(making->result) &&
           (making->sort == Sort::kMove ||
            ir::info(making->entry->op->code).rule == ir::Rule::kSameShape);
  }

  Ledger& ledger;
  Term term{};
  std::optional<Making> making;
  std::shared_ptr<const LedgerEntry> holder;  // of `term`
};

class Descent {
 public:
  Descent(Ledger& first, Ledger& second, Divergence& found)
      : a_{first}, b_{second}, found_(found) {}

  void from(const Term& first, const Term& second) {
    a_.go_to(first);
    b_.go_to(second);
    while (a_.making || b_.making) {
      if (a_.making && b_.making && are_alike(*a_.making, *b_.making)) {
        if (!step_together(*a_.making, *b_.making)) return;
      } else if (a_.hands_on() || b_.hands_on()) {
        Side& side = a_.hands_on() ? a_ : b_;
        side.go_to(Term(side.making->terms[0]));
      } else if (misplaced_) {
        return blame(Cause::kPosition, *misplaced_);
      } else {
        return blame(Cause::kOps, {a_.making, b_.making});
      }
    }
    const bool are_inputs = a_.term.datum->memory && b_.term.datum->memory;
    if (misplaced_ && are_inputs && a_.term.address() != b_.term.address())
      return blame(Cause::kPosition, *misplaced_);
    are_inputs || !user_ ? blame(Cause::kInputs, {}) : blame(Cause::kOperand, *user_);
  }

 private:
  using Pair = std::array<std::optional<Making>, 2>;

  static bool are_alike(const Making& a, const Making& b) {
    return a.entry->op->code == b.entry->op->code && a.sort == b.sort &&
           a.terms.size() == b.terms.size();
  }

  // `b`'s terms, swapped if the op commutes and they then agree better with `a`'s.
  static std::vector<Term> aligned_terms(const Making& a, const Making& b) {
    using enum ir::OpCode;
    constexpr std::array kCommuting{arith_addf,     arith_mulf,     arith_addi, arith_muli,
                                    arith_maximumf, arith_minimumf, arith_andi, arith_ori};
    if (std::ranges::count(kCommuting, a.entry->op->code) == 0) return b.terms;
    const auto agreement = [&](size_t first) {
      return int{a.terms[0].equals(b.terms[first])} + int{a.terms[1].equals(b.terms[1 - first])};
    };
    return agreement(1) > agreement(0) ? std::vector{b.terms[1], b.terms[0]} : b.terms;
  }

  // Whether `longer` only does one op more to what `shorter` computes.
  static bool goes_on_from(Side& longer, const Making& shorter) {
    if (longer.making->sort != Sort::kElementwise) return false;
    return std::ranges::any_of(longer.making->terms, [&](const Term& term) {
      const auto made = term.equals(shorter.result) ? making_of(longer.ledger, term) : std::nullopt;
      return made && are_alike(shorter, *made) &&
             std::ranges::equal(shorter.terms, aligned_terms(shorter, *made), &Term::equals);
    });
  }

  bool step_together(const Making& a, const Making& b) {
    if (goes_on_from(a_, b) || goes_on_from(b_, a)) {
      blame(Cause::kOps, {a, b});
      return false;
    }
    const std::vector<Term> theirs = aligned_terms(a, b);
    const auto [first, second] = std::ranges::mismatch(a.terms, theirs, &Term::equals);
    if (first == a.terms.end()) {
      const bool is_opaque = a.sort == Sort::kUnknown || a.terms.empty();
      if (is_opaque && misplaced_) {
        blame(Cause::kPosition, *misplaced_);
      } else {
        blame(is_opaque ? Cause::kOpaque : Cause::kResult, {a, b});
      }
      return false;
    }
    const bool is_elsewhere = first->datum->memory ? first->address() != second->address()
                                                   : first->element != second->element;
    if (a.sort == Sort::kMove && is_elsewhere && !misplaced_) misplaced_ = {a, b};
    if (a.sort != Sort::kMove || a.result.datum->memory) user_ = {a, b};
    const std::array terms{*first, *second};
    a_.go_to(terms[0]);
    b_.go_to(terms[1]);
    return true;
  }

  void blame(Cause cause, const Pair& makings) {
    found_.cause = cause;
    const auto step_of = [](const std::optional<Making>& making, const Side& side) {
      return making ? Wording::Step{making->entry->place, making_text(*making, nullptr)}
                    : Wording::Step{{}, source_text(side.term)};
    };
    found_.sides = {step_of(makings[0], a_), step_of(makings[1], b_)};
    const auto& [a, b] = makings;
    if (!a || !b || a->result.datum->value.shape != b->result.datum->value.shape ||
        a->result.element != b->result.element || a->result.datum->value.origins.size() == 1) {
      return;
    }
    found_.shape = a->result.datum->value.shape;
    found_.differences = differences_of(*a->result.datum, *b->result.datum);
    found_.pictures_the_output = false;
  }

  Side a_, b_;
  Divergence& found_;
  std::optional<Pair> misplaced_;  // the move nearest the output that takes from two places
  std::optional<Pair> user_;       // the op that the present terms go into
};

}  // namespace

std::optional<Divergence> divergence_of(Ledger& first, Ledger& second) {
  const std::vector<Datum> ours = first.outputs(), theirs = second.outputs();
  const auto shape_of = [](const Datum& output) {
    return std::pair(output.value.element, output.value.shape);
  };
  if (!std::ranges::equal(ours, theirs, {}, shape_of, shape_of))
    throw BadInput("the outputs differ in number, shape or type, so no element can be followed");
  for (size_t i = 0; i < ours.size(); ++i) {
    std::vector<uint8_t> differences = differences_of(ours[i], theirs[i]);
    const int64_t element = std::ranges::find(differences, 1) - differences.begin();
    if (element == std::ssize(differences)) continue;
    const Term a{&ours[i], element}, b{&theirs[i], element};
    Divergence found{.element = a.location(),
                     .values = {a.text(), b.text()},
                     .shape = ours[i].value.shape,
                     .differences = std::move(differences),
                     .pictures_the_output = true};
    Descent(first, second, found).from(a, b);
    return found;
  }
  return std::nullopt;
}

}  // namespace plsim::sim::debug
