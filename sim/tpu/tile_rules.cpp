#include <bit>

#include "sim/tpu/refusals.h"

namespace plsim::sim::tpu {
namespace {

constexpr int64_t kLanes = 128;
constexpr int64_t kSublanes = 8;

int64_t packing_of(const ir::Type& type) { return std::max(1, 32 / ir::bit_width(type.element)); }

// The fewest rows that a tile can have. XLA may choose more, but a rule that asks for less is safe.
int64_t tile_rows(int64_t rows, int64_t packing) {
  return std::max<int64_t>(
      packing, std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(rows, 1, kSublanes))));
}

}  // namespace

TileRules::TileRules(Program& program, const Kernel& kernel, Prover& prover)
    : program_(program), prover_(prover) {
  const auto& arguments = program.kernel.regions[0].arguments;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Parameter& parameter = kernel.parameters[i];
    add_array(arguments[kernel.grid.size() + i].get(),
              (parameter.allocation ? parameter.allocation : kernel.windows[parameter.window].array)
                  ->name,
              std::ranges::count(kernel.scratch, parameter.allocation) > 0);
  }
  check_blocks(kernel);
}

void TileRules::add_array(const ir::Value* ref, std::string name, bool is_scratch) {
  const ir::Type& type = ref->type;
  if (!ir::is_number(type.element) || type.space() == ir::MemorySpace::kSmem || type.rank() == 0 ||
      ir::bit_width(type.element) > 32)
    return;
  Tiling& tiling =
      tilings_[ref] = {std::move(name), 1, kLanes, type.rank() > 1, true, type.shape.back()};
  if (type.rank() > 1) {
    tiling.rows = tile_rows(type.shape.end()[-2], packing_of(type));
  } else {
    // JAX's own pipelines load from scratch at any whole register.
    const int64_t rows = is_scratch ? 1 : (type.shape[0] + kLanes - 1) / kLanes;
    tiling.columns *= tile_rows(rows, packing_of(type));
  }
}

void TileRules::check_blocks(const Kernel& kernel) {
  for (const Window& window : kernel.windows) {
    const ir::Type& array = window.array->type;
    if (array.rank() < 2 || program_.chip.generation < 7 || packing_of(array) != 2 ||
        window.buffers[0]->space != ir::MemorySpace::kVmem)
      continue;
    const int64_t tile = kSublanes * packing_of(array);
    const int64_t rows = window.block.end()[-2], all_rows = array.shape.end()[-2];
    if (all_rows % tile == 0 && rows % tile != 0 && rows % kSublanes == 0 && rows < all_rows)
      add(*window.index_map, {window.array->name}, Rule::kBlock, true, tile, rows);
  }
}

void TileRules::check(const ir::Operation& op) {
  using enum ir::OpCode;
  if (op.code == memref_alloca || op.code == tpu_alloca_union) {
    const ir::Attribute* name = op.find("plsim.name");
    for (const auto& ref : op.results)
      add_array(ref.get(), std::string(name ? name->as_text() : "scoped buffer"), true);
    return;
  }
  const size_t ref_group = ir::info(op.code).rule == ir::Rule::kStore ? 1 : 0;
  const auto found =
      op.operands.size() > ref_group ? tilings_.find(op.operands[ref_group]) : tilings_.end();
  if (found == tilings_.end()) return;
  Tiling tiling = found->second;
  switch (op.code) {
    case vector_load:
    case vector_store:
    case tpu_vector_store:
      return check_access(op, ref_group, tiling);
    case tpu_strided_load:
    case tpu_strided_store:
      return check_strided(op, op.operand_type(ref_group), tiling);
    case tpu_memref_slice:
      check_slice(op, tiling);
      break;
    case tpu_memref_reshape:
    case tpu_memref_squeeze:
      tiling = after_reshape(op, tiling);
      break;
    case tpu_memref_bitcast:
      tiling.rows = std::max<int64_t>(
          tiling.rows * packing_of(op.result_type()) / packing_of(op.operand_type(0)), 1);
      break;
    default:
      break;
  }
  if (op.effects().views != 0) tilings_[op.results[0].get()] = std::move(tiling);
}

void TileRules::check_slice(const ir::Operation& op, const Tiling& tiling) {
  const ir::Type &from = op.operand_type(0), &to = op.result_type();
  for (size_t from_end = 1; from_end <= std::min<size_t>(to.rank(), 2); ++from_end) {
    const bool is_rows = from_end == 2;
    const size_t d = to.rank() - from_end;
    if (!(is_rows ? tiling.has_rows : tiling.has_columns)) continue;
    if (is_rows && packing_of(to) == 1 && to.shape[d] == 1) continue;
    // JAX's tests pass with any whole words of one column of tiles, and with any whole registers
    // of an array that has one dimension.
    const bool is_narrow = to.shape.back() <= kLanes;
    const int64_t tile = is_rows ? (is_narrow ? packing_of(to) : tiling.rows)
                                 : std::min(tiling.columns, kLanes * packing_of(to));
    const ir::Value* start = op.group(1)[d];
    if (prover_.remainder(start, tile) != 0)
      return add(op, tiling, Rule::kSliceStart, is_rows, tile, prover_.constant(start));
    if (to.shape[d] != ir::kDynamic) {
      if (to.shape[d] != from.shape[d] && to.shape[d] % tile != 0)
        return add(op, tiling, Rule::kSliceSize, is_rows, tile, to.shape[d]);
      continue;
    }
    const ir::Value* size =
        op.group(2)[std::count(to.shape.begin(), to.shape.begin() + d, ir::kDynamic)];
    if (prover_.remainder(size, tile) != 0 && prover_.constant(size) != from.shape[d])
      return add(op, tiling, Rule::kSliceSize, is_rows, tile, prover_.constant(size));
  }
}

// A start need not be on a tile, if the compiler can tell where in one it is.
void TileRules::check_access(const ir::Operation& op, size_t ref_group, const Tiling& tiling) {
  const ir::Type& value = ref_group == 0 ? op.result_type() : op.operand_type(0);
  const std::span<const ir::Value* const> starts = op.group(ref_group + 1);
  if (tiling.has_columns && !starts.empty() && !prover_.remainder(starts.back(), tiling.columns))
    return add(op, tiling, Rule::kAccessStart, false, tiling.columns);
  if (!tiling.has_rows || starts.size() < 2) return;
  const bool is_one_row = value.rank() < 2 || value.shape.end()[-2] == 1;
  if (packing_of(value) == 1 && (is_one_row || tiling.whole_columns <= kLanes)) return;
  if (!prover_.remainder(starts.end()[-2], tiling.rows))
    add(op, tiling, Rule::kAccessStart, true, tiling.rows);
}

void TileRules::check_strided(const ir::Operation& op, const ir::Type& ref, const Tiling& tiling) {
  const ir::Shape strides = op.at("strides").as_ints();
  if (strides.size() < 2) return;
  // Production kernels broadcast a row of any width with a stride of 0.
  const bool is_broadcast = !op.results.empty() && strides.end()[-2] == 0;
  if (packing_of(ref) != 1 || strides.back() != 1 || (ref.shape.back() > kLanes && !is_broadcast))
    add(op, tiling, Rule::kStrided);
}

TileRules::Tiling TileRules::after_reshape(const ir::Operation& op, Tiling tiling) {
  const ir::Type &from = op.operand_type(0), &to = op.result_type();
  const bool keeps_columns =
      to.rank() > 0 && from.rank() > 0 && from.shape.back() == to.shape.back();
  if (op.code == ir::OpCode::tpu_memref_reshape && !keeps_columns && tiling.has_rows &&
      tiling.rows > 1 && !(packing_of(to) == 1 && tiling.whole_columns <= kLanes))
    add(op, tiling, Rule::kReshape);
  // The compiler may give the array other tiles so as to allow it, and which is not known.
  tiling.has_columns &= keeps_columns;
  tiling.has_rows &=
      keeps_columns && to.rank() > 1 && from.rank() > 1 &&
      (op.code == ir::OpCode::tpu_memref_reshape ? to.shape.end()[-2] % tiling.rows == 0
                                                 : to.shape.end()[-2] == from.shape.end()[-2]);
  return tiling;
}

void TileRules::add(const ir::Operation& op, const Tiling& tiling, Rule rule, bool is_of_rows,
                    int64_t tile, std::optional<int64_t> value) {
  program_.refusals.emplace_back(
      BrokenTileRule{tiling.name, rule, is_of_rows, tile, value, {.lines = op.source_lines()}});
}

}  // namespace plsim::sim::tpu
