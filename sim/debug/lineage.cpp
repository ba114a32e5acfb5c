#include "sim/debug/lineage.h"

#include <cmath>
#include <set>

#include "sim/debug/value_words.h"

namespace plsim::sim::debug {
namespace {

using Sort = Making::Sort;

constexpr size_t kMostLookedAtBeside = 400;
constexpr size_t kMostRemarks = 4;

// NaN outranks infinity, and that any number.
double weight_of(double value) { return std::isnan(value) ? 3 : std::isinf(value) ? 2 : 0; }
std::pair<double, double> rank_of(double value) {
  return {weight_of(value), std::isfinite(value) ? std::abs(value) : 0};
}

bool is_constant(const ir::Value* value) {
  if (!value || value->is_argument) return false;
  const ir::Operation& op = *value->owner;
  return op.code == ir::OpCode::arith_constant ||
         (op.code == ir::OpCode::vector_broadcast && is_constant(op.operands[0]));
}

// Of a long sum, the few that say most.
std::vector<const Term*> notable_terms(const Making& making) {
  const std::vector<Term>& terms = making.terms;
  std::vector<const Term*> notable;
  if (making.sort == Sort::kReduction && !terms.empty()) {
    const auto rank = [&](const Term& term) {
      return std::pair(term.equals(making.result), rank_of(term.number()));
    };
    return {&*std::ranges::max_element(terms, {}, rank)};
  }
  if (making.sort == Sort::kProduct && terms.size() > 1) {
    // A NaN that comes in outranks one that a product makes.
    const auto rank = [&](size_t k) {
      return std::pair(terms[k].is_nan() || terms[k + 1].is_nan(),
                       rank_of(terms[k].number() * terms[k + 1].number()));
    };
    size_t best = 0;
    for (size_t k = 2; k + 1 < terms.size(); k += 2) best = rank(k) > rank(best) ? k : best;
    const Term& sum = terms.back();
    if (terms.size() % 2 == 1 && (sum.is_nan() || rank_of(sum.number()) > rank(best).second))
      return {&sum};
    return {&terms[best], &terms[best + 1]};
  }
  notable.reserve(terms.size());
  for (const Term& term : terms) notable.push_back(&term);
  return notable;
}

const Term* telling_term(const Making& making) {
  using ir::OpCode;
  const std::vector<const Term*> terms = notable_terms(making);
  const OpCode code = making.entry->op->code;
  const bool is_weird = !making.result.is_finite();
  const bool adds = code == OpCode::arith_addf || code == OpCode::arith_subf;
  const auto rank = [&](const Term* term) {
    // As the side that is picked, the larger of two, or a factor of zero.
    const bool is_alike = term->equals(making.result);
    return std::tuple(is_weird && is_alike, is_weird ? weight_of(term->number()) : 0,
                      !is_constant(term->datum->name), is_alike, !term->is_defined(),
                      rank_of(adds ? term->number() : 0), term->datum->maker.entry);
  };
  return terms.empty() ? nullptr : *std::ranges::max_element(terms, {}, rank);
}

// Whether the op made its NaN out of none, or its infinity out of numbers.
bool is_birth(const Making& making) {
  const double weight = weight_of(making.result.number());
  const auto has_it = [&](const Term& term) { return weight_of(term.number()) >= weight; };
  if (making.sort != Sort::kUnknown)
    return weight > 0 && std::ranges::none_of(making.terms, has_it);
  for (const Datum& input : making.entry->inputs) {
    for (int64_t i = 0; i < std::ssize(input.value.origins); ++i) {
      if (has_it({&input, i})) return false;
    }
  }
  return weight > 0;
}

class Walker {
 public:
  Walker(Ledger& ledger, Lineage& lineage) : ledger_(ledger), lineage_(lineage) {}

  void walk(Term term) {
    std::optional<Making> making;  // which holds the term
    while (std::optional<Making> earlier = making_of(ledger_, term)) {
      making = std::move(earlier);
      const Term* telling = telling_term(*making);
      const bool is_new = is_birth(*making);
      const bool only_rearranges =
          making->sort == Sort::kMove && !making->result.datum->memory && !telling->datum->memory;
      // What follows the making of a NaN has no part in it.
      if (is_new && std::ranges::none_of(lineage_.way, &Lineage::Link::is_birth)) forget_remarks();
      if (!only_rearranges) {
        lineage_.way.push_back({{making->entry->place, making_text(*making, telling)},
                                is_new,
                                making->entry->op->code == ir::OpCode::func_func});
      }
      look_beside(*making, telling);
      if (!telling) return end_at(*making);
      term = *telling;
    }
    lineage_.source = source_text(term);
  }

 private:
  void end_at(const Making& making) {
    if (making.sort == Sort::kUnknown)
      lineage_.source = "plsim cannot tell which elements this op made it of";
  }

  void forget_remarks() {
    lineage_.remarks.clear();
    seen_.clear();
    looked_at_ = 0;
  }

  void look_beside(const Making& start, const Term* taken) {
    note_remark(start);
    std::deque<Making> queue;
    const auto enqueue = [&](const Making& making) {
      for (const Term* term : notable_terms(making)) {
        if (term == taken || looked_at_ >= kMostLookedAtBeside) continue;
        std::optional<Making> earlier = making_of(ledger_, *term, true);
        if (!earlier || !seen_.emplace(earlier->maker.entry, earlier->result.element).second)
          continue;
        ++looked_at_;
        queue.push_back(std::move(*earlier));
      }
    };
    for (enqueue(start); !queue.empty(); queue.pop_front()) {
      note_remark(queue.front());
      enqueue(queue.front());
    }
  }

  void note_remark(const Making& making) {
    const Place& place = making.entry->place;
    std::string remark = remark_on(making, ledger_.chip());
    if (remark.empty() || lineage_.remarks.size() == kMostRemarks ||
        std::ranges::count(lineage_.remarks, place.lines, &Place::lines) > 0) {
      return;
    }
    lineage_.remarks.push_back({place, std::move(remark)});
  }

  Ledger& ledger_;
  Lineage& lineage_;
  std::set<std::pair<int64_t, int64_t>> seen_;
  size_t looked_at_ = 0;
};

}  // namespace

Lineage lineage_of(Ledger& ledger, const Term& term) {
  Lineage lineage{term.location(), term.text()};
  Walker(ledger, lineage).walk(term);
  return lineage;
}

}  // namespace plsim::sim::debug
