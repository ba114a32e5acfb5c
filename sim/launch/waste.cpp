#include "sim/launch/waste.h"

#include <set>

#include "ir/verifier_rules.h"

namespace plsim::sim {
namespace {

constexpr int64_t kVectorLanes = 128, kSublanes = 8;
constexpr int64_t kBanks = 32, kBankBytes = 4;

int64_t size_along(const ir::Type& type, const ir::Shape& dimensions) {
  int64_t size = 1;
  for (const int64_t dimension : dimensions) size *= type.shape[dimension];
  return size;
}

}  // namespace

int64_t unused_lanes(const ir::Type& type) {
  ir::Shape shape = type.shape;
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  const int bits = ir::bit_width(type.element);
  const int64_t packing = bits == 1 ? 1 : std::max(1, 32 / bits);
  shape.back() = ir::round_up(shape.back(), kVectorLanes);
  shape.end()[-2] = ir::round_up(shape.end()[-2], kSublanes * packing);
  return ir::element_count(shape) - type.count();
}

int64_t mxu_padding(const semantics::Chip& chip, const ir::Operation& matmul) {
  const ir::DotDimensions dot = ir::dot_dimensions(matmul);
  const ir::Type& lhs = matmul.operand_type(0);
  const int64_t m = size_along(lhs, dot.lhs_free), k = size_along(lhs, dot.lhs_contracting);
  const int64_t n = size_along(matmul.operand_type(1), dot.rhs_free);
  const int64_t side = chip.numerics.mxu_depth;
  const int64_t padded = ir::round_up(m, kSublanes) * ir::round_up(n, side) * ir::round_up(k, side);
  return 2 * size_along(lhs, dot.lhs_batch) * (padded - m * n * k);
}

// As many lanes as fill the banks are served together, and a bank gives one word in a turn. Every
// access of the op has the strides of the first, and so its conflicts.
int64_t bank_conflicts(const ir::Operation& op, const View& view) {
  const ir::Attribute* stated = op.find("lane_starts");
  const Allocation& allocation = view.buffer->allocation;
  if (!stated || view.parent || view.taken || view.count() == 0 ||
      allocation.space != ir::MemorySpace::kSmem || allocation.op->int_or("swizzle", 0) > 16 ||
      ir::bit_width(view.element) < 8) {
    return 0;
  }
  const ir::Shape starts = stated->as_ints();
  const int64_t bytes = op.int_or("lane_elements", 1) * ir::storage_bytes(view.element);
  const int64_t words = std::clamp<int64_t>(bytes / kBankBytes, 1, 4);
  const auto together = static_cast<size_t>(kBanks / words);
  int64_t extra = 0;
  for (size_t first = 0; first < starts.size(); first += together) {
    std::array<std::set<int64_t>, kBanks> wanted;
    for (size_t lane = first; lane < std::min(first + together, starts.size()); ++lane) {
      int64_t address = view.offset, rest = starts[lane];
      for (size_t d = view.axes.size(); d-- > 0; rest /= view.axes[d].size)
        address = advance(address, rest % view.axes[d].size, view.axes[d].stride);
      for (int64_t word = 0; word < words; ++word) {
        const int64_t at = address / kBankBytes + word;
        wanted[at & (kBanks - 1)].insert(at);
      }
    }
    extra += std::ssize(std::ranges::max(wanted, {}, &std::set<int64_t>::size)) - 1;
  }
  return advance(0, extra, op.int_or("warp_accesses", 1));
}

}  // namespace plsim::sim
