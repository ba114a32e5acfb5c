#include <fmt/format.h>

#include <numeric>
#include <regex>

#include "ir/verifier_rules.h"
#include "sim/ops/printing.h"
#include "sim/ops/product.h"
#include "sim/ops/rearrangements.h"
#include "sim/tpu/engine.h"
#include "sim/tpu/op_sets.h"

namespace plsim::sim::tpu {
namespace {

using ir::OpCode;

ir::Shape concatenated(ir::Shape first, const ir::Shape& second, const ir::Shape& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

int64_t extent(const ir::Type& type, const ir::Shape& dimensions) {
  int64_t count = 1;
  for (int64_t dimension : dimensions) count *= type.shape[dimension];
  return count;
}

bool is_identity(const ir::Shape& order) { return std::is_sorted(order.begin(), order.end()); }

Slot in_order(Binder& b, const ir::Value* value, const ir::Shape& order) {
  if (is_identity(order)) return b.slot(value);
  const Slot moved = b.temporary(value->type);
  emit_rearrangement(b, semantics::Rearrangement::transpose(value->type.shape, order),
                     b.slot(value), moved);
  return moved;
}

void check_output_order(const ir::Operation& op, const ir::DotDimensions& dot) {
  ir::Shape usual;
  for (int64_t d : concatenated(dot.lhs_batch, dot.lhs_free, {})) usual.insert(usual.end(), {0, d});
  for (int64_t d : dot.rhs_free) usual.insert(usual.end(), {1, d});
  if (usual != dot.output_order || op.int_or("transpose_lhs", 0) != 0 ||
      op.int_or("transpose_rhs", 0) != 0) {
    throw Unsupported("a result whose dimensions are not batch, left, right");
  }
}

void bind_matmul(Binder& b, const ir::Operation& op) {
  const ir::DotDimensions dot = ir::dot_dimensions(op);
  check_output_order(op, dot);
  const ir::Type& lhs = op.operand_type(0);
  const ir::Type& rhs = op.operand_type(1);
  const ir::Shape rhs_order = concatenated(dot.rhs_batch, dot.rhs_contracting, dot.rhs_free);
  const bool transposed =
      !is_identity(rhs_order) &&
      is_identity(concatenated(dot.rhs_batch, dot.rhs_free, dot.rhs_contracting));
  const Product product(b.chip(),
                        {.lhs = lhs.element,
                         .rhs = rhs.element,
                         .accumulator = op.result_type().element,
                         .m = extent(lhs, dot.lhs_free),
                         .n = extent(rhs, dot.rhs_free),
                         .k = extent(lhs, dot.lhs_contracting),
                         .rhs_transposed = transposed,
                         .precision = semantics::precision_of(op)},
                        extent(lhs, dot.lhs_batch));
  const Slot left =
      in_order(b, op.operands[0], concatenated(dot.lhs_batch, dot.lhs_free, dot.lhs_contracting));
  const Slot right = transposed ? b.operand(1) : in_order(b, op.operands[1], rhs_order);
  b.emit([=, accumulator = b.operand(2), result = b.result()](Thread& t) {
    t.assign(result, t, accumulator);
    product.accumulate(t.run, t.vector(left), t.vector(right), t.vector(result));
  });
}

void bind_seed(Binder& b, const ir::Operation& op) {
  b.emit([seeds = b.slots(op.operands)](Thread& t) {
    boost::container::small_vector<uint32_t, 2> words;
    for (const Slot& seed : seeds)
      words.push_back(static_cast<uint32_t>(t.integer(seed, "the seed of the PRNG")));
    static_cast<Core&>(t).prng.emplace(std::span(words.data(), words.size()));
  });
}

void bind_random_bits(Binder& b, const ir::Operation& op) {
  if (op.result_type().element != ir::ElementType::kI32)
    throw Unsupported("random words of other than 32 bits");
  b.emit([&shape = op.result_type().shape, result = b.result()](Thread& t) {
    std::optional<semantics::Prng>& prng = static_cast<Core&>(t).prng;
    if (!prng) {
      // Without a seed the chip goes on from whatever state it is in.
      const uint32_t words[] = {
          static_cast<uint32_t>(t.run.options.seed),
          static_cast<uint32_t>(mix(t.run.devices[t.agent.device].id, t.agent.unit))};
      prng.emplace(words);
    }
    prng->draw(shape, reinterpret_cast<uint32_t*>(t.data(result)));
    t.tainted(result) = false;
  });
}

// A tag names operand N as $N, $sN, $uN or $fN.
void bind_formatted_print(Binder& b, const ir::Operation& op) {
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
      t.run.printed += field.before + element_text(t.vector(field.value), field.value.element, 0,
                                                   field.is_unsigned);
    }
    t.run.printed += rest + "\n";
  });
}

std::string followed_by(std::string line, const Vector& value, const ir::Type& type) {
  if (!line.empty() && line.back() != ' ') line += ' ';
  return line + literal_text(value, type);
}

void bind_print(Binder& b, const ir::Operation& op) {
  if (op.int_or("formatted", 0) != 0) return bind_formatted_print(b, op);
  b.emit(
      [&op, tag = std::string(op.at("tag").as_text()), values = b.slots(op.operands)](Thread& t) {
        std::string line = tag;
        for (size_t i = 0; i < values.size(); ++i)
          line = followed_by(line, t.vector(values[i]), op.operand_type(i));
        t.run.printed += line + "\n";
      });
}

void bind_print_buffer(Binder& b, const ir::Operation& op) {
  ir::Type type = op.operand_type(0);
  ir::require(!type.is_dynamic(), "needs a static shape");
  type.kind = ir::Type::Kind::kVector;
  b.emit([type, tag = std::string(op.at("tag").as_text()), ref = b.operand(0),
          value = b.temporary(type)](Thread& t) {
    t.run.memory.load(t, t.ref(ref), t.vector(value));
    t.run.printed += followed_by(tag, t.vector(value), type) + "\n";
  });
}

// plsim.spaces has the space that the caller demands for each array. XLA chooses for the others,
// and plsim takes that to be HBM.
void bind_space_test(Binder& b, const ir::Operation& op) {
  const Program& program = b.program();
  const std::string_view asked = op.at("memory_space").as_text();
  std::vector<bool> answers(program.arrays.size(), asked == "hbm");
  if (const ir::Attribute* spaces = program.kernel.find("plsim.spaces")) {
    ir::require(spaces->items.size() == answers.size(), "plsim.spaces needs one for each array");
    for (size_t i = 0; i < answers.size(); ++i) {
      const std::string_view stated = spaces->items[i].as_text();
      if (!stated.empty()) answers[program.arrays[i]->index] = stated == asked;
    }
  }
  b.emit([answers, asked, ref = b.operand(0), result = b.result()](Thread& t) {
    const Allocation& allocation = t.ref(ref).buffer->allocation;
    const bool is_there =
        allocation.owner == Allocation::Owner::kDevice
            ? answers[allocation.index]
            : allocation.type.space_attribute.ends_with(fmt::format("<{}>", asked));
    t.set_integer(result, is_there ? 1 : 0);
  });
}

}  // namespace

bool bind_units(Binder& b, const ir::Operation& op) {
  switch (op.code) {
    case OpCode::kMatmul:
      bind_matmul(b, op);
      break;
    case OpCode::kPrngSeed:
      bind_seed(b, op);
      break;
    case OpCode::kPrngBits:
      bind_random_bits(b, op);
      break;
    case OpCode::kPrint:
      bind_print(b, op);
      break;
    case OpCode::kPrintBuffer:
      bind_print_buffer(b, op);
      break;
    case OpCode::kRefSpaceIs:
      bind_space_test(b, op);
      break;
    case OpCode::kIterationBound:
      b.emit(
          [dimension = static_cast<size_t>(op.at("dim").as_int()), result = b.result()](Thread& t) {
            const ir::Shape& grid = static_cast<Core&>(t).grid;
            if (dimension >= grid.size()) throw Unsupported("the grid has no such dimension");
            t.set_integer(result, grid[dimension]);
          });
      break;
    default:
      return false;
  }
  return true;
}

}  // namespace plsim::sim::tpu
