#include "sim/debug/value_words.h"

#include <cmath>

#include "semantics/formats.h"
#include "semantics/message.h"
#include "sim/trace/words.h"

namespace plsim::sim::debug {
namespace {

using ir::OpCode;
using semantics::message;

std::string move_text(const Making& making) {
  const std::string from = making.terms[0].location(), to = making.result.location();
  const std::string value = making.result.text();
  if (from.empty() && to.empty()) return message("{} moves {}", making.entry->op->name, value);
  if (to.empty()) return message("loads {} from {}", value, from);
  if (from.empty()) return message("stores {} to {}", value, to);
  const Via via = making.entry->via;
  const bool is_pipeline = via == Via::kFetch || via == Via::kWriteBack;
  return message("the {}{} brings {} from {} to {}", is_pipeline ? "pipeline's " : "",
                 trace::carrier(via), value, via == Via::kWriteBack ? "the block's " + from : from,
                 via == Via::kFetch ? "the block's " + to : to);
}

std::string product_text(const Making& making, const Term* telling) {
  const std::vector<Term>& terms = making.terms;
  std::string text = message("{} products", terms.size() / 2);
  if (const auto at = static_cast<size_t>(telling - terms.data()) / 2 * 2;
      telling && at + 1 < terms.size())
    text += message(", such as {} * {}", terms[at].text(), terms[at + 1].text());
  return terms.size() % 2 == 0 || terms.back().number() == 0
             ? text
             : message("{}, added to {}", text, terms.back().text());
}

bool is_subnormal(const Term& term) {
  const ir::ElementType type = term.datum->value.element;
  return (type == ir::ElementType::kF32 || type == ir::ElementType::kBF16) &&
         std::fpclassify(static_cast<float>(term.number())) == FP_SUBNORMAL;
}

std::optional<double> unwrapped(OpCode code, const std::vector<Term>& terms) {
  switch (code) {
    case OpCode::arith_trunci:
      return terms[0].number();
    case OpCode::arith_addi:
      return terms[0].number() + terms[1].number();
    case OpCode::arith_subi:
      return terms[0].number() - terms[1].number();
    case OpCode::arith_muli:
      return terms[0].number() * terms[1].number();
    default:
      return std::nullopt;
  }
}

}  // namespace

std::string making_text(const Making& making, const Term* telling) {
  const std::vector<Term>& terms = making.terms;
  std::string operands;
  switch (making.sort) {
    case Making::Sort::kMove:
      return move_text(making);
    case Making::Sort::kSelect:
      return message("picks {}, since the mask is {}", terms[1].text(), terms[0].number() != 0);
    case Making::Sort::kElementwise:
      if (making.entry->op->code == OpCode::arith_constant)
        return "the constant " + making.result.text();
      for (const Term& term : terms) operands += (operands.empty() ? "(" : ", ") + term.text();
      operands += operands.empty() ? "" : ")";
      break;
    case Making::Sort::kReduction:
      operands =
          message(" of {} values{},", terms.size(), telling ? ", such as " + telling->text() : "");
      break;
    case Making::Sort::kProduct:
      operands = message(" of {},", product_text(making, telling));
      break;
    case Making::Sort::kUnknown:
      break;
  }
  const std::string to = making.result.location();
  const bool is_pipeline = making.entry->op->code == OpCode::func_func;
  return message("{}{} gives {}{}", is_pipeline ? "the pipeline" : making.entry->op->name, operands,
                 making.result.text(), to.empty() ? "" : " in " + to);
}

std::string remark_on(const Making& making, const semantics::Chip& chip) {
  const std::vector<Term>& terms = making.terms;
  const Term& result = making.result;
  if (making.sort != Making::Sort::kElementwise || !std::ranges::all_of(terms, &Term::is_defined))
    return "";
  const OpCode code = making.entry->op->code;
  const ir::ElementType type = result.datum->value.element;
  const int bits = ir::bit_width(type);
  if (const auto exact = unwrapped(code, terms); exact && bits > 1 && bits < 64) {
    if (*exact == result.number()) return "";
    return message("{} wraps around: {} becomes {} in {} signed bits", making.entry->op->name,
                   *exact, result.text(), bits);
  }
  const ir::Numerics numerics = ir::info(code).numerics;
  if (numerics == ir::Numerics::kExact || numerics == ir::Numerics::kConversion) return "";
  const auto tiny = std::ranges::find_if(terms, is_subnormal);
  if (chip.numerics.floats.flushes_subnormals && tiny != terms.end())
    return message("{} takes the subnormal {} for 0", making.entry->op->name, tiny->text());
  const auto is_ordinary = [](const Term& x) { return x.is_finite() && x.number() != 0; };
  if ((code == OpCode::arith_mulf || code == OpCode::arith_divf) && result.number() == 0 &&
      std::ranges::all_of(terms, is_ordinary)) {
    return making_text(making, nullptr) + ", since the result is too small";
  }
  return "";
}

std::string source_text(const Term& term) {
  const std::string location = term.location();
  if (!term.is_defined()) return (location.empty() ? "the value" : location) + " is undefined";
  if (!term.has_no_maker()) return "plsim cannot follow " + term.text() + " any further";
  if (!location.empty()) return message("{} was {} when the launch began", location, term.text());
  const ir::Value* name = term.datum->name;
  const bool is_constant =
      name && !name->is_argument && name->owner->code == OpCode::arith_constant;
  return term.text() + (is_constant || ir::is_float(term.datum->value.element)
                            ? " is a constant"
                            : " is a constant, or an index of the grid or a loop");
}

}  // namespace plsim::sim::debug
