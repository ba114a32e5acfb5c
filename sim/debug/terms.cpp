#include "sim/debug/terms.h"

#include <cmath>
#include <numeric>

#include "ir/verifier_rules.h"
#include "semantics/formats.h"
#include "semantics/message.h"
#include "semantics/rearrange.h"

namespace plsim::sim::debug {
namespace {

using ir::OpCode;
using semantics::Rearrangement;
using Sort = Making::Sort;

int64_t count_of(const Datum& datum) { return std::ssize(datum.value.origins); }

int64_t position_of(const ir::Shape& index, const ir::Shape& shape) {
  int64_t position = 0;
  for (size_t d = 0; d < shape.size(); ++d) position = position * shape[d] + index[d];
  return position;
}

Maker maker_of(const Term& term) {
  if (!term.datum->memory) return term.datum->maker;
  const std::optional<int64_t> address = term.address();
  for (const auto& [bytes, maker] : term.datum->memory->writers) {
    if (address && bytes.begin <= *address && *address < bytes.end) return maker;
  }
  return {};
}

// Calls visit(position) for each element that has `index` along all but `dimensions`.
template <class Visit>
void for_each_along(const ir::Shape& shape, ir::Shape index, const ir::Shape& dimensions,
                    Visit visit) {
  ir::Shape sizes;
  for (const int64_t dimension : dimensions) sizes.push_back(shape[dimension]);
  for (int64_t i = 0; i < ir::element_count(sizes); ++i) {
    const ir::Shape along = ir::unravel(i, sizes);
    for (size_t d = 0; d < dimensions.size(); ++d) index[dimensions[d]] = along[d];
    visit(position_of(index, shape));
  }
}

class Dissector {
 public:
  explicit Dissector(Making& making)
      : making_(making),
        op_(*making.entry->op),
        inputs_(making.entry->inputs),
        result_(*making.result.datum),
        element_(making.result.element) {}

  void run() {
    const ir::OpInfo& row = ir::info(op_.code);
    if (op_.code == OpCode::tpu_matmul) return matmul();
    if (row.numerics == ir::Numerics::kMatrixUnit) return tensor_core_product();
    if (result_.memory || row.effects.reads != 0 || row.effects.writes != 0) return access();
    if (inputs_.empty() || (ir::is_elementwise(op_.code) && has_equal_counts())) {
      making_.sort = Sort::kElementwise;
      for (const Datum& input : inputs_) add(input, element_);
      return;
    }
    if (op_.code == OpCode::arith_select) return select();
    if (row.rule == ir::Rule::kReduce) return reduction(op_.at("reduction_dims").as_ints());
    if (row.rule == ir::Rule::kReduceIndex) return reduction({op_.at("axis").as_int()});
    if (op_.code == OpCode::tpu_scan) return scan();
    rearrangement();
  }

 private:
  void add(const Datum& datum, int64_t element) { making_.terms.push_back({&datum, element}); }

  bool has_equal_counts() const {
    return std::ranges::all_of(inputs_, [&](auto& x) { return count_of(x) == count_of(result_); });
  }

  bool moves(const Datum& from, int64_t element) {
    if (element < 0 || !Term{&from, element}.equals(making_.result)) return false;
    making_.sort = Sort::kMove;
    add(from, element);
    return true;
  }

  // For an op that only moves elements: there is no doubt if just one has these bits.
  void find_by_bits(const std::vector<const Datum*>& sources) {
    std::vector<Term> alike;
    for (const Datum* source : sources) {
      for (int64_t i = 0; source->value.element == result_.value.element && i < count_of(*source);
           ++i) {
        if (Term{source, i}.equals(making_.result)) alike.push_back({source, i});
      }
    }
    if (alike.size() == 1) moves(*alike[0].datum, alike[0].element);
  }

  // A load, a store, a copy or an atomic update.
  void access() {
    std::vector<const Datum*> sources;
    const bool has_stored_value = result_.memory && !op_.operands.empty();
    for (const Datum& input : inputs_) {
      const bool is_old = input.is_updated && input.memory->allocation == allocation() &&
                          input.memory->device == result_.memory->device;
      if (is_old || (input.memory && (!input.is_updated || !result_.memory)) ||
          (has_stored_value && input.name == op_.operands[0])) {
        sources.push_back(&input);
      }
    }
    const bool combines = op_.code == OpCode::plsim_multimem_load_reduce ||
                          (result_.memory && std::ranges::any_of(sources, &Datum::is_updated));
    for (const Datum* source : sources) {
      if (count_of(*source) != count_of(result_)) continue;
      if (combines) add(*source, element_);
      if (!combines && moves(*source, element_)) return;
    }
    if (!combines) return find_by_bits(sources);
    if (making_.terms.size() == sources.size()) making_.sort = Sort::kReduction;
    if (making_.sort == Sort::kUnknown) making_.terms.clear();
  }

  const Allocation* allocation() const {
    return result_.memory ? result_.memory->allocation : nullptr;
  }

  void select() {
    making_.sort = Sort::kSelect;
    add(inputs_[0], count_of(inputs_[0]) == 1 ? 0 : element_);
    add(inputs_[making_.terms[0].number() != 0 ? 1 : 2], element_);
  }

  void reduction(const ir::Shape& dimensions) {
    making_.sort = Sort::kReduction;
    ir::Shape kept = inputs_[0].value.shape;
    for (const int64_t dimension : dimensions) kept[dimension] = 1;
    for_each_along(inputs_[0].value.shape, ir::unravel(element_, kept), dimensions,
                   [&](int64_t position) { add(inputs_[0], position); });
    // JAX's accumulator is a constant that changes nothing.
    const ir::Value* start = inputs_.size() > 1 ? inputs_[1].name : nullptr;
    if (start && (start->is_argument || start->owner->code != OpCode::arith_constant))
      add(inputs_[1], element_);
  }

  void scan() {
    if (result_.value.shape.size() != 1) return;
    making_.sort = Sort::kReduction;
    for (int64_t lane = 0; lane <= element_; ++lane) {
      if (inputs_.size() == 1 || Term{&inputs_[1], lane}.number() != 0) add(inputs_[0], lane);
    }
  }

  void matmul() {
    making_.sort = Sort::kProduct;
    const ir::DotDimensions dot = ir::dot_dimensions(op_);
    const ir::Shape at = ir::unravel(element_, result_.value.shape);
    const auto factors = [&](const Datum& side, const ir::Shape& batch, const ir::Shape& free,
                             size_t first_free, const ir::Shape& contracting) {
      ir::Shape index(side.value.shape.size()), positions;
      for (size_t d = 0; d < batch.size(); ++d) index[batch[d]] = at[d];
      for (size_t d = 0; d < free.size(); ++d) index[free[d]] = at[first_free + d];
      for_each_along(side.value.shape, index, contracting,
                     [&](int64_t position) { positions.push_back(position); });
      return positions;
    };
    const size_t batches = dot.lhs_batch.size();
    const ir::Shape left =
        factors(inputs_[0], dot.lhs_batch, dot.lhs_free, batches, dot.lhs_contracting);
    const ir::Shape right = factors(inputs_[1], dot.rhs_batch, dot.rhs_free,
                                    batches + dot.lhs_free.size(), dot.rhs_contracting);
    for (size_t k = 0; k < left.size(); ++k) {
      add(inputs_[0], left[k]);
      add(inputs_[1], right[k]);
    }
    add(inputs_[2], element_);
  }

  // A plain one only: not with scales or sparsity, and not that of a pair of blocks.
  void tensor_core_product() {
    std::vector<const Datum*> factors;
    const Datum* sum = nullptr;
    bool accumulates = true;
    for (const Datum& input : inputs_) {
      if (input.value.shape.empty()) {
        accumulates = Term{&input, 0}.number() != 0;
      } else if (input.is_updated || (!result_.memory && !sum)) {
        sum = &input;
      } else {
        factors.push_back(&input);
      }
    }
    if (op_.code == OpCode::tpu_conv || factors.size() != 2 || !sum ||
        making_.entry->outputs.size() != 1) {
      return;
    }
    const ir::Shape &a = factors[0]->value.shape, &b = factors[1]->value.shape;
    if (a.size() != 2 || b.size() != 2 || a[1] != b[0] || ir::Shape{a[0], b[1]} != sum->value.shape)
      return;
    making_.sort = Sort::kProduct;
    for (int64_t k = 0; k < a[1]; ++k) {
      add(*factors[0], element_ / b[1] * a[1] + k);
      add(*factors[1], k * b[1] + element_ % b[1]);
    }
    if (accumulates) add(*sum, element_);
  }

  // Moves the positions of an input's elements in their place.
  template <class Apply>
  bool moves_as(const Datum& input, Apply apply) {
    std::vector<int32_t> from(count_of(input)), to(count_of(result_), -1);
    std::iota(from.begin(), from.end(), 0);
    apply(from.data(), to.data());
    return moves(input, to[element_]);
  }

  bool moves_by(const Datum& input, const Rearrangement& plan) {
    return moves_as(input, [&](auto* from, auto* to) { plan.apply(from, to, sizeof(int32_t)); });
  }

  void rearrangement() {
    const Datum& first = inputs_[0];
    const ir::Shape &from = first.value.shape, &to = result_.value.shape;
    const auto ints = [&](const char* name) { return op_.at(name).as_ints(); };
    switch (ir::info(op_.code).rule) {
      case ir::Rule::kBroadcast:
        moves_by(first, Rearrangement::broadcast(from, to));
        break;
      case ir::Rule::kTranspose:
        moves_by(first, Rearrangement::transpose(from, ints("permutation")));
        break;
      case ir::Rule::kExtract: {
        const ir::Shape position = ints("static_position"), ones(position.size(), 1);
        moves_by(first, Rearrangement::slice(from, position, ones, ones));
        break;
      }
      case ir::Rule::kExtractSlice:
        moves_by(first,
                 Rearrangement::slice(from, ints("offsets"), ints("sizes"), ints("strides")));
        break;
      case ir::Rule::kConcatenate:
        concatenation(op_.at("dimension").as_int());
        break;
      case ir::Rule::kRotate: {
        const semantics::Roll roll{to, op_.at("dimension").as_int(), op_.int_or("stride", 0),
                                   op_.int_or("stride_dimension", 0)};
        const auto shift = static_cast<int64_t>(Term{&inputs_[1], 0}.number());
        moves_as(first, [&](auto* in, auto* out) { roll.apply(shift, in, out, sizeof(int32_t)); });
        break;
      }
      case ir::Rule::kGather: {
        const int64_t dimension = ints("dimensions")[0], size = from[dimension];
        ir::Shape index = ir::unravel(element_, to);
        const auto listed = static_cast<int64_t>(Term{&inputs_[1], element_}.number());
        index[dimension] = (listed % size + size) % size;
        moves(first, position_of(index, from));
        break;
      }
      default:
        if (op_.code == OpCode::tpu_assume_multiple) moves(first, element_);
        if (op_.code == OpCode::tpu_sort && making_.maker.output > 0)
          find_by_bits({&inputs_[making_.maker.output - 1]});
    }
  }

  void concatenation(int64_t dimension) {
    ir::Shape index = ir::unravel(element_, result_.value.shape);
    for (const Datum& part : inputs_) {
      if (index[dimension] < part.value.shape[dimension]) {
        moves(part, position_of(index, part.value.shape));
        return;
      }
      index[dimension] -= part.value.shape[dimension];
    }
  }

  Making& making_;
  const ir::Operation& op_;
  const std::vector<Datum>& inputs_;
  const Datum& result_;
  const int64_t element_;
};

}  // namespace

double Term::number() const {
  const ir::ElementType type = datum->value.element;
  const uint64_t bits = datum->value.bits(element);
  if (ir::is_float(type)) return semantics::decode(type, bits);
  return static_cast<double>(type == ir::ElementType::kI1 ? static_cast<int64_t>(bits)
                                                          : semantics::sign_extend(type, bits));
}

bool Term::is_nan() const { return std::isnan(number()); }
bool Term::is_finite() const { return std::isfinite(number()); }

bool Term::equals(const Term& other) const {
  if (!is_defined() || !other.is_defined()) return is_defined() == other.is_defined();
  if (is_nan() || other.is_nan()) return is_nan() && other.is_nan();
  if (datum->value.element != other.datum->value.element) return number() == other.number();
  return datum->value.bits(element) == other.datum->value.bits(other.element);
}

std::optional<int64_t> Term::address() const {
  return datum->memory ? datum->memory->address_of(element) : std::nullopt;
}

std::string Term::location() const {
  if (!datum->memory) return "";
  const Allocation& allocation = *datum->memory->allocation;
  const std::optional<int64_t> at = address();
  if (!at) return "beyond the edge of `" + allocation.name + "`";
  const std::optional<int> device = datum->memory->device;
  return semantics::message(
      "`{}`{}", text_of(allocation.cell(*at / ir::storage_bytes(allocation.type.element))),
      device ? " on device " + std::to_string(*device) : "");
}

bool Term::has_no_maker() const { return maker_of(*this).entry == kNoEntry; }

std::optional<Making> making_of(Ledger& ledger, const Term& term, bool only_at_hand) {
  const Maker maker = maker_of(term);
  if (!term.is_defined() || maker.entry == kNoEntry ||
      (only_at_hand && !ledger.has_at_hand(maker.entry))) {
    return std::nullopt;
  }
  std::shared_ptr<const LedgerEntry> entry = ledger.entry(maker.entry);
  if (!entry) return std::nullopt;
  const Datum& output = entry->outputs.at(maker.output);
  const std::optional<int64_t> address = term.address();
  const std::optional<int64_t> element =
      address && output.memory ? output.memory->element_at(*address) : term.element;
  if (!element || *element >= count_of(output)) return std::nullopt;
  const Term result{&output, *element};
  // Memory can also change unseen, as through an alias. Another type reads the bits anew.
  if (output.value.element == term.datum->value.element && !result.equals(term))
    return std::nullopt;
  Making making{std::move(entry), maker, result};
  Dissector(making).run();
  return making;
}

}  // namespace plsim::sim::debug
