#include "sim/tpu/refusals.h"

#include <set>

#include "semantics/matmul.h"

namespace plsim::sim::tpu {
namespace {

using ir::ElementType;
using ir::OpCode;

constexpr int kEveryGeneration = 100;
constexpr int64_t kRegisterRows = 8, kRegisterColumns = 128;

struct RefusalRule {
  int before_generation;
  bool (*applies)(const ir::Operation& op);
  std::string_view what, source, fix;
};

bool is_vector(const ir::Type& type) { return type.kind == ir::Type::Kind::kVector; }
int bits_of(const ir::Type& type) { return ir::bit_width(type.element); }
bool is_among(const ir::Operation& op, std::initializer_list<OpCode> codes) {
  return std::ranges::count(codes, op.code) > 0;
}
bool is_value_reshape(const ir::Operation& op) {
  return is_among(op, {OpCode::vector_shape_cast, OpCode::tpu_reshape}) &&
         op.operand_type(0).rank() > 0 && op.result_type().rank() > 0;
}

// The result of a reduction has that layout already.
bool adds_a_trailing_axis(const ir::Operation& op) {
  const auto is_reduced = [](const ir::Value* value) {
    while (!value->is_argument && ir::is_elementwise(value->owner->code))
      value = value->owner->operands[0];
    return value->owner->code == OpCode::vector_multi_reduction;
  };
  return is_value_reshape(op) && !is_reduced(op.operands[0]) &&
         op.result_type().shape.back() == 1 && op.operand_type(0).shape.back() > 1;
}

// Of integers: with no change of width.
bool is_integer_arithmetic(const ir::Operation& op) {
  return ir::is_elementwise(op.code) && ir::is_integer(op.operand_type(0).element) &&
         (ir::info(op.code).rule == ir::Rule::kSameType || op.code == OpCode::arith_cmpi);
}

bool gathers_along(const ir::Operation& op, size_t from_end) {
  return op.code == OpCode::tpu_dynamic_gather && op.operand_type(0).rank() >= from_end &&
         op.at("dimensions").as_ints() ==
             ir::Shape{static_cast<int64_t>(op.operand_type(0).rank() - from_end)};
}

const RefusalRule kRefusalRules[] = {
    {kEveryGeneration,
     [](const ir::Operation& op) {
       return adds_a_trailing_axis(op) && op.result_type().element == ElementType::kI1;
     },
     "a reshape that gives a mask a trailing axis",
     "jax-ml/jax issue 37370, and a skip in JAX's test_where_broadcasting",
     "reshape the integers first and compare afterwards, or use lax.broadcasted_iota"},
    {6,
     [](const ir::Operation& op) {
       return adds_a_trailing_axis(op) && bits_of(op.result_type()) > 1 &&
              bits_of(op.result_type()) < 32;
     },
     "a reshape that gives packed values a trailing axis", "skips in JAX's test_reshape_unfold_*",
     "convert to 32 bits before the reshape"},
    {5,
     [](const ir::Operation& op) {
       if (!is_value_reshape(op)) return false;
       const int64_t columns = op.result_type().shape.back();
       return columns > 1 && columns < op.operand_type(0).shape.back() &&
              columns % kRegisterColumns != 0;
     },
     "a reshape that splits the last axis into parts that are no multiples of 128",
     "skips in JAX's test_reshape_unfold_*", "reshape the array before the launch"},
    {kEveryGeneration,
     [](const ir::Operation& op) {
       const bool makes = !op.results.empty() && op.result_type().element == ElementType::kF16 &&
                          is_vector(op.result_type());
       return makes && (op.code == OpCode::vector_load || ir::is_elementwise(op.code));
     },
     "vectors of float16", "pytorch/helion pull request 3204, and skips in JAX's ops_test",
     "use bfloat16 or float32"},
    {kEveryGeneration,
     [](const ir::Operation& op) {
       return is_integer_arithmetic(op) && !is_vector(op.operand_type(0)) &&
              bits_of(op.operand_type(0)) > 1 && bits_of(op.operand_type(0)) < 32;
     },
     "scalar arithmetic on integers of fewer than 32 bits",
     "JAX's test_scalar_integer_addition and test_*_op_canonicalization, which expect the error",
     "convert the scalars to int32"},
    {kEveryGeneration,
     [](const ir::Operation& op) {
       return is_among(op, {OpCode::arith_addi, OpCode::arith_subi, OpCode::arith_muli}) &&
              is_vector(op.result_type()) && bits_of(op.result_type()) > 1 &&
              bits_of(op.result_type()) < 16;
     },
     "arithmetic on vectors of integers of fewer than 16 bits",
     "JAX's test_vector_integer_addition, which expects the error, and a run on a TPU v4",
     "convert to int16 or int32 first"},
    {kEveryGeneration,
     [](const ir::Operation& op) {
       return op.code == OpCode::tpu_matmul && op.operand_type(0).element == ElementType::kBF16 &&
              op.operand_type(1).element == ElementType::kBF16 &&
              semantics::stated_precision(op) == semantics::Precision::kFp32;
     },
     "a product of bfloat16 operands at the highest precision", "jax-ml/jax issue 21408",
     "leave the precision at its default, which is exact for bfloat16"},
    {kEveryGeneration,
     [](const ir::Operation& op) {
       return (gathers_along(op, 1) && op.operand_type(0).shape.back() > kRegisterColumns) ||
              (gathers_along(op, 2) &&
               op.operand_type(0).shape.end()[-2] >
                   kRegisterRows * std::max(1, 32 / bits_of(op.operand_type(0))));
     },
     "a gather along an axis that is longer than one register",
     "jax-ml/jax issue 37006, and the last open version of Mosaic's passes",
     "gather from 128 columns or 8 rows at a time, and select among the results"},
    {5, [](const ir::Operation& op) { return gathers_along(op, 2); }, "a gather along rows",
     "JAX's test_dynamic_gather_along_axis, and a run on a TPU v4",
     "transpose, and gather along columns"},
    {6,
     [](const ir::Operation& op) {
       return op.code == OpCode::tpu_dynamic_gather && bits_of(op.result_type()) == 8;
     },
     "a gather of 8-bit values", "JAX's test_dynamic_gather_along_axis",
     "convert to 32 bits first"},
    {5,
     [](const ir::Operation& op) {
       return is_among(op, {OpCode::arith_cmpi, OpCode::arith_cmpf}) &&
              is_vector(op.operand_type(0)) && bits_of(op.operand_type(0)) == 8;
     },
     "a mask that is made from 8-bit values", "skips in JAX's tpu_ops_test",
     "convert to 32 bits first"},
    {5,
     [](const ir::Operation& op) {
       return op.code == OpCode::tpu_dynamic_rotate && op.int_or("stride", 0) != 0 &&
              op.int_or("stride_dimension", 0) + 2 >= std::ssize(op.result_type().shape);
     },
     "a roll whose shift differs from row to row", "skips in JAX's tpu_pallas_test",
     "roll each row by itself"},
    {6,
     [](const ir::Operation& op) {
       const ir::Value* semaphore = op.code == OpCode::tpu_enqueue_dma ? op.optional(3) : nullptr;
       return semaphore != nullptr && semaphore->type.element == ElementType::kSemaphore;
     },
     "a DMA on a regular semaphore", "skips in JAX's tpu_pallas_test",
     "use pltpu.SemaphoreType.DMA"},
    {5,
     [](const ir::Operation& op) {
       return is_among(op, {OpCode::arith_maxui, OpCode::arith_minui}) &&
              is_vector(op.result_type());
     },
     "a maximum or minimum of unsigned integers", "a run on a TPU v4",
     "use signed integers, or jnp.where"},
};

// Of the kernel's parameters and settings.
void check_signature(Program& program, const Kernel& kernel) {
  constexpr int64_t kRegisterBytes = 4096;
  const auto add = [&](std::string_view what, std::string_view source, std::string_view fix) {
    program.refusals.emplace_back(
        RefusedOp{program.chip.name, what, source, fix, {.lines = program.kernel.source_lines()}});
  };
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const ir::Type& type = program.kernel.regions[0].arguments[kernel.grid.size() + i]->type;
    if (type.space() == ir::MemorySpace::kSmem && type.count() == 0) {
      add("an empty array in SMEM", "a comment on vllm-project/tpu-inference pull request 2506",
          "give it one element");
    }
  }
  for (const Allocation& allocation : program.allocations) {
    if (allocation.owner == Allocation::Owner::kUnit &&
        allocation.type.space_attribute.ends_with("<cmem>"))
      add("scratch in CMEM", "jax-ml/jax issue 39615", "use VMEM");
  }
  if (program.kernel.int_or("plsim.internal_scratch", kRegisterBytes) < kRegisterBytes) {
    add("an internal scratch that is smaller than one register",
        "JAX's test_set_internal_scratch_size, which expects the error for 512 bytes",
        "leave internal_scratch_in_bytes unset");
  }
}

}  // namespace

void find_refusals(Program& program, const Kernel& kernel, const Liveness& liveness) {
  Prover prover(program, kernel);
  TileRules tile_rules(program, kernel, prover);
  check_signature(program, kernel);
  ir::walk(program.kernel, [&](const ir::Operation& op) {
    if (liveness.is_dead(op) || prover.is_never_run(op)) return;
    tile_rules.check(op);
    for (const RefusalRule& rule : kRefusalRules) {
      if (program.chip.generation >= rule.before_generation || !rule.applies(op)) continue;
      program.refusals.emplace_back(RefusedOp{
          program.chip.name, rule.what, rule.source, rule.fix, {.lines = op.source_lines()}});
    }
  });
  // An unrolled loop repeats a line, and each launch reports what is here.
  std::set<std::tuple<std::string, std::string, int>> seen;
  std::erase_if(program.refusals, [&](const auto& refusal) {
    const Wording wording = std::visit([](const auto& facts) { return word(facts); }, refusal);
    const std::vector<ir::SourceLine>& lines = wording.places[0].lines;
    return !lines.empty() && !seen.emplace(wording.message, lines[0].file, lines[0].line).second;
  });
}

}  // namespace plsim::sim::tpu
