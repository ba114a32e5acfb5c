#include "sim/gpu/tcgen05_product.h"

#include <cmath>

#include "ir/verifier_rules.h"
#include "semantics/conversion.h"
#include "semantics/formats.h"
#include "sim/exec/run.h"

namespace plsim::sim::gpu {
namespace {

using ir::ElementType;

constexpr size_t kAScales = 4, kBScales = 5, kMetadata = 6;

// How many neighbours along k one index of the metadata keeps.
int64_t sparse_unit(ElementType type) { return ir::bit_width(type) == 4 ? 2 : 1; }

semantics::MatmulSpec spec_of(const ir::Operation& op, int64_t blocks) {
  for (const ir::Value* operand : op.operands) {
    const ir::Type& type = operand->type;
    ir::require(!type.is_memref() || (type.rank() == 2 && !type.is_dynamic() && type.count() > 0),
                "needs matrices");
  }
  const ir::Type &d = op.operand_type(0), &a = op.operand_type(1), &b = op.operand_type(2);
  const int64_t m = a.shape[0], k = b.shape[0], n = b.shape[1];
  const ir::Value *a_scales = op.optional(kAScales), *b_scales = op.optional(kBScales),
                  *metadata = op.optional(kMetadata);
  ir::require(d.shape == ir::Shape{m, n * blocks} && a.shape[1] * (metadata ? 2 : 1) == k,
              "shapes do not multiply");
  ir::require(!a_scales == !b_scales, "needs scales for both operands");
  for (const ir::Value* scales : {a_scales, b_scales}) {
    ir::require(!scales || (ir::is_float(a.element) && ir::bit_width(a.element) <= 8 &&
                            ir::is_float(b.element) && ir::bit_width(b.element) <= 8 &&
                            ir::is_float(scales->type.element) &&
                            ir::bit_width(scales->type.element) == 8 &&
                            d.element == ElementType::kF32 && k % scales->type.shape[1] == 0),
                "the scales do not fit");
  }
  ir::require(!metadata || (metadata->type.element == ElementType::kI2 && m % 16 == 0 &&
                            k % (32 * sparse_unit(a.element)) == 0 &&
                            metadata->type.shape == ir::Shape{m, k / 2 / sparse_unit(a.element)}),
              "the metadata does not fit");
  // JAX describes 8-bit integers to the chip as signed, whatever their type.
  return {.unit = semantics::MatrixUnit::kTcgen05,
          .lhs = a.element,
          .rhs = b.element,
          .accumulator = d.element,
          .m = m,
          .n = n,
          .k = k};
}

semantics::MatmulSpec with_scales_applied(semantics::MatmulSpec spec) {
  spec.unscaled = spec.lhs;
  spec.lhs = spec.rhs = ElementType::kF32;
  return spec;
}

// For 16-bit operands, the copy's order swaps bit 3 of the row with bit 3 of the entry.
int64_t metadata_position(int64_t row, int64_t entry, int64_t entries, ElementType operand) {
  const int64_t swap = ir::bit_width(operand) == 16 ? (row ^ entry) & 8 : 0;
  return (row ^ swap) * entries + (entry ^ swap);
}

}  // namespace

Tcgen05Product::Tcgen05Product(const semantics::Chip& chip, const ir::Operation& op, int64_t blocks)
    : spec_(spec_of(op, blocks)),
      product_(chip, op.optional(kAScales) ? with_scales_applied(spec_) : spec_) {}

Vector Tcgen05Product::densified(Run& run, const Site& site, const Vector& a,
                                 const View& metadata) const {
  thread_local Scratch room, index_room;
  const Vector indices = run.memory.borrow(site, metadata, index_room);
  const int64_t unit = sparse_unit(spec_.lhs), entries = spec_.k / 2 / unit;
  const int64_t width = ir::storage_bytes(spec_.lhs);
  const Vector dense = room.reserve(spec_.m * spec_.k, spec_.lhs);
  std::memset(dense.data, 0, dense.count * width);
  for (int64_t row = 0; row < spec_.m; ++row) {
    // One undefined element spoils its whole row of the product.
    const auto spoil = [&](Origin origin) {
      if (origin != kDefined) dense.taint()[row * spec_.k] = origin;
    };
    for (int64_t entry = 0, previous = 0; entry < entries; ++entry) {
      const int64_t position = metadata_position(row, entry, entries, spec_.lhs);
      const int64_t index = std::to_integer<int64_t>(indices.data[position]) & 3;
      if (entry % 2 == 1 && index <= previous && !(previous == 2 && index == 1))
        spoil(run.memory.origins.trace({kBadMetadata, nullptr, site, -1}));
      previous = index;
      std::memcpy(dense.data + (row * spec_.k + (entry / 2 * 4 + index) * unit) * width,
                  a.data + (row * entries + entry) * unit * width, unit * width);
    }
    for (int64_t entry = 0; *indices.tainted && entry < entries; ++entry)
      spoil(indices.origins[metadata_position(row, entry, entries, spec_.lhs)]);
    for (int64_t i = 0; *a.tainted && i < spec_.k / 2; ++i) spoil(a.origins[row * spec_.k / 2 + i]);
  }
  return dense;
}

Vector Tcgen05Product::scaled(Run& run, const Site& site, const Vector& operand, const View& scales,
                              bool is_left) const {
  thread_local Scratch rooms[2], scale_room;
  thread_local std::vector<float> factors;
  const Vector stored = run.memory.borrow(site, scales, scale_room);
  factors.resize(stored.count);
  semantics::widen(scales.element, stored.data, factors.data(), stored.count);
  const Vector result = rooms[is_left ? 0 : 1].reserve(operand.count, ElementType::kF32);
  auto* values = reinterpret_cast<float*>(result.data);
  semantics::widen(is_left ? spec_.lhs : spec_.rhs, operand.data, values, operand.count);
  result.taint_by(operand);
  const int64_t per_line = scales.axes[1].size, block = spec_.k / per_line;
  for (int64_t scale = 0; scale < stored.count; ++scale) {
    const int64_t line = scale / per_line, first = scale % per_line * block;
    const int64_t begin = is_left ? line * spec_.k + first : first * spec_.n + line;
    for (int64_t i = 0, at = begin; i < block; ++i, at += is_left ? 1 : spec_.n) {
      const bool was_finite = std::isfinite(values[at]);
      if (std::isinf(values[at] *= factors[scale]) && was_finite)
        throw Unsupported("an operand times its scale is beyond the range of float32");
    }
    if (*stored.tainted && stored.origins[scale] != kDefined)
      result.taint()[begin] = stored.origins[scale];
  }
  return result;
}

void Tcgen05Product::run(Run& run, const Site& site, const Operands& operands,
                         bool accumulates) const {
  thread_local Scratch a_room, b_room, d_room;
  Vector a = run.memory.borrow(site, operands.a, a_room);
  Vector b = run.memory.borrow(site, operands.b, b_room);
  if (operands.metadata) a = densified(run, site, a, *operands.metadata);
  if (operands.a_scales && operands.b_scales) {
    a = scaled(run, site, a, *operands.a_scales, true);
    b = scaled(run, site, b, *operands.b_scales, false);
  }
  if (accumulates && product_.defer(run, a, b, operands.d)) return;
  const Vector sum = accumulates ? run.memory.borrow(site, operands.d, d_room)
                                 : d_room.reserve(spec_.m * spec_.n, spec_.accumulator);
  if (!accumulates) std::memset(sum.data, 0, sum.count * ir::storage_bytes(spec_.accumulator));
  product_.accumulate(run, a, b, sum);
  run.memory.put(sum, operands.d);
}

}  // namespace plsim::sim::gpu
