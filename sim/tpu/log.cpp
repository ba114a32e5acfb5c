#include <regex>

#include "ir/verifier_rules.h"
#include "sim/exec/run.h"
#include "sim/ops/printing.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {
namespace {

// A tag names operand N as $N, $sN, $uN or $fN.
void emit_formatted_log(Binder& b, const ir::Operation& op) {
  struct Field {
    std::string before;
    Slot value;
    bool is_unsigned;
  };
  std::vector<Field> fields;
  std::string rest(op.at("tag").as_text());
  const std::regex placeholder(R"(\$([suf]?)(\d{1,3}))");
  for (std::smatch match;
       fields.size() < op.operands.size() && std::regex_search(rest, match, placeholder);) {
    fields.push_back({match.prefix(),
                      b.operand(std::min<size_t>(std::stoul(match[2]), op.operands.size() - 1)),
                      match[1] == "u"});
    rest = match.suffix();
  }
  for (const Field& field : fields) ir::require(field.value.count == 1, "prints only scalars");
  b.emit([=](Thread& t) {
    for (const Field& field : fields) {
      t.run.tally.printed += field.before + element_text(t.vector(field.value), field.value.element,
                                                         0, field.is_unsigned);
    }
    t.run.tally.printed += rest + "\n";
  });
}

// As JAX's tests expect of each kind of core.
std::string followed_by(std::string line, const Vector& value, ir::Type type, CoreKind kind) {
  if (kind != CoreKind::kTensor) {
    if (type.rank() == 0) type.shape = {1};
    return line + ", data: " + literal_text(value, type);
  }
  if (!line.empty() && line.back() != ' ') line += ' ';
  return line + literal_text(value, type);
}

}  // namespace

// pl.debug_print.
void tpu_log(CoreBinder& b, const ir::Operation& op) {
  if (op.int_or("formatted", 0) != 0) return emit_formatted_log(b, op);
  b.emit([&op, kind = b.kind, tag = std::string(op.at("tag").as_text()),
          values = b.slots(op.operands)](Thread& t) {
    std::string line = tag;
    for (size_t i = 0; i < values.size(); ++i)
      line = followed_by(line, t.vector(values[i]), op.operand_type(i), kind);
    t.run.tally.printed += line + "\n";
  });
}

void tpu_log_buffer(CoreBinder& b, const ir::Operation& op) {
  ir::Type type = op.operand_type(0);
  ir::require(!type.is_dynamic(), "needs a static shape");
  type.kind = ir::Type::Kind::kVector;
  b.emit([type, kind = b.kind, tag = std::string(op.at("tag").as_text()), ref = b.operand(0),
          value = b.temporary(type)](Thread& t) {
    t.run.memory.load(t, t.ref(ref), t.vector(value));
    t.run.tally.printed += followed_by(tag, t.vector(value), type, kind) + "\n";
  });
}

}  // namespace plsim::sim::tpu
