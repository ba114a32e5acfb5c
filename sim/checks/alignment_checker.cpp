#include "sim/checks/checkers.h"

namespace plsim::sim {
namespace {

constexpr int64_t kLanes = 128;
constexpr int64_t kSublanes = 8;
constexpr int64_t kTmaAlignment = 16;
constexpr int64_t kMultimemAlignment = 4;

// Where the last slice of an axis starts in its parent.
int64_t start_of(const Axis& axis) { return -axis.begin; }

bool is_constant(const ir::Value* index) {
  while (!index->is_argument && index->owner->code == ir::OpCode::arith_index_cast)
    index = index->owner->operands[0];
  return index->owner->code == ir::OpCode::arith_constant;
}

class AlignmentChecker final : public Observer {
 public:
  explicit AlignmentChecker(Run& run) : run_(run) {}

  void on_access(const Access& access) override {
    if (access.via == Via::kTma) return check_address(access, kTmaAlignment);
    if (access.via == Via::kMultimem) return check_address(access, kMultimemAlignment);
    if (!run_.program.chip.is_tpu() || access.view.axes.size() < 2) return;
    if (access.via == Via::kThread && ir::info(access.site.op->code).rule != ir::Rule::kNone)
      check_vector_access(access);
    if (access.via == Via::kDma) check_dma(access);
  }

 private:
  using Rule = BrokenTileRule::Rule;

  void check_address(const Access& access, int64_t alignment) {
    const View& view = access.view;
    const int64_t bits = advance(0, view.offset, std::min(8, ir::bit_width(view.element)));
    if (view.parent || bits % (8 * alignment) == 0) return;
    const Allocation& allocation = view.buffer->allocation;
    run_.findings.report({access.site.op, &allocation}, [&] {
      return MisalignedAddress{allocation.name, access.via, bits / 8, alignment,
                               run_.place(access.site)};
    });
  }

  void check_vector_access(const Access& access) {
    const ir::Operation& op = *access.site.op;
    if (op.code == ir::OpCode::memref_load || op.code == ir::OpCode::memref_store) return;
    const size_t ref_group = op.results.empty() ? 1 : 0;
    const ir::Type& ref = op.operand_type(ref_group);
    const Axis& rows = access.view.axes.end()[-2];
    const Axis& lanes = access.view.axes.back();
    const bool is_word = ir::bit_width(ref.element) == 32;
    if (op.code == ir::OpCode::tpu_strided_load || op.code == ir::OpCode::tpu_strided_store) {
      const ir::Shape strides = op.at("strides").as_ints();
      // Production kernels broadcast a row of any width with a stride of 0.
      const bool is_broadcast = !op.results.empty() && strides.end()[-2] == 0;
      if (is_word && strides.back() == 1 && (ref.shape.back() == kLanes || is_broadcast)) return;
      return warn(access, Rule::kStrided, lanes);
    }
    const auto is_dynamic = [&](size_t from_end) {
      return !is_constant(op.operands[ref_group + ref.rank() + 1 - from_end]);
    };
    if (start_of(lanes) % kLanes != 0 && is_dynamic(1)) {
      warn(access, Rule::kDynamicColumn, lanes);
    } else if (start_of(rows) % kSublanes != 0 &&
               !(is_word && (rows.size == 1 || ref.shape.back() <= kLanes)) && is_dynamic(2)) {
      warn(access, Rule::kDynamicRow, rows);
    }
  }

  void check_dma(const Access& access) {
    const View& view = access.view;
    const ir::Type& whole = view.buffer->allocation.type;
    const Axis& rows = view.axes.end()[-2];
    const Axis& lanes = view.axes.back();
    if (view.parent || whole.rank() < 2 || lanes.stride != ir::storage_bytes(whole.element) ||
        rows.stride != whole.shape.back() * lanes.stride ||
        view.buffer->allocation.space == ir::MemorySpace::kSmem) {
      return;
    }
    if (start_of(lanes) % kLanes != 0 ||
        (lanes.size % kLanes != 0 && lanes.size != whole.shape.back())) {
      warn(access, Rule::kDmaColumns, lanes);
    } else if (whole.shape.back() > kLanes && rows.size > 1 && start_of(rows) % kSublanes != 0 &&
               whole.shape.end()[-2] >= kSublanes) {
      warn(access, Rule::kDmaRow, rows);
    }
  }

  void warn(const Access& access, Rule rule, const Axis& axis) {
    const Allocation& allocation = access.view.buffer->allocation;
    run_.findings.report({access.site.op, &allocation}, [&] {
      return BrokenTileRule{allocation.name, rule, start_of(axis), axis.size,
                            run_.place(access.site)};
    });
  }

  Run& run_;
};

}  // namespace

std::unique_ptr<Observer> alignment_checker(Run& run) {
  return std::make_unique<AlignmentChecker>(run);
}

}  // namespace plsim::sim
