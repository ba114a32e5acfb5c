#include <fmt/format.h>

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
  while (!index->is_argument && index->owner->code == ir::OpCode::kIndexCast)
    index = index->owner->operands[0];
  return index->owner->code == ir::OpCode::kConstant;
}

// Older JAX makes such a promise itself, true or not, for the size of a BoundedSlice.
bool only_sizes_windows(const ir::Operation& kernel, const ir::Value* promised) {
  size_t uses = 0;
  size_t as_size = 0;
  ir::walk(kernel, [&](const ir::Operation& op) {
    uses += std::ranges::count(op.operands, promised);
    if (op.code == ir::OpCode::kRefSlice) as_size += std::ranges::count(op.group(2), promised);
  });
  return uses > 0 && uses == as_size;
}

class AlignmentChecker final : public Observer {
 public:
  explicit AlignmentChecker(Run& run) : run_(run) {}

  void on_promised_multiple(const Site& site, int64_t value, int64_t multiple) override {
    if (value % multiple == 0) return;
    run_.findings.report({Kind::kMisaligned, site.op}, [&] {
      const bool is_size = only_sizes_windows(run_.program.kernel, site.op->results[0].get());
      return Finding{
          .message = fmt::format("{} is not the multiple of {} that it is promised to be", value,
                                 multiple),
          .places = {run_.place(site, "makes the promise")},
          .notes = {is_size ? "it is only the size of a window: tests that do this pass on TPUs, "
                              "but a DMA may move whole tiles"
                            : "the compiler relies on the promise without checking it, and the "
                              "chip gives wrong data"},
          .help = is_size ? "round the size up to a multiple"
                          : "round the value down to a multiple, or promise less",
          .is_error = !is_size};
    });
  }

  void on_access(const Access& access) override {
    if (access.via == Via::kTma) return check_address(access, kTmaAlignment, "a TMA copy");
    if (access.via == Via::kMultimem)
      return check_address(access, kMultimemAlignment, "a multimem access");
    if (!run_.program.chip.is_tpu() || access.view.axes.size() < 2) return;
    if (access.via == Via::kThread && ir::info(access.site.op->code).rule != ir::Rule::kNone)
      check_vector_access(access);
    if (access.via == Via::kDma) check_dma(access);
  }

 private:
  void check_address(const Access& access, int64_t alignment, const char* what) {
    const View& view = access.view;
    const int64_t bits = advance(0, view.offset, std::min(8, ir::bit_width(view.element)));
    if (view.parent || bits % (8 * alignment) == 0) return;
    const std::string& name = view.buffer->allocation.name;
    run_.findings.report({Kind::kMisaligned, access.site.op, &view.buffer->allocation}, [&] {
      return Finding{
          .message = fmt::format("{} starts {} bytes into `{}`, and PTX needs a multiple of {}",
                                 what, bits / 8, name, alignment),
          .places = {run_.place(access.site, fmt::format("accesses `{}`", name))},
          .help =
              "start the window at an aligned element, and take the part you need from the result"};
    });
  }

  void check_vector_access(const Access& access) {
    const ir::Operation& op = *access.site.op;
    if (op.code == ir::OpCode::kScalarLoad || op.code == ir::OpCode::kScalarStore) return;
    const size_t ref_group = op.results.empty() ? 1 : 0;
    const ir::Type& ref = op.operand_type(ref_group);
    const Axis& rows = access.view.axes.end()[-2];
    const Axis& lanes = access.view.axes.back();
    const bool is_word = ir::bit_width(ref.element) == 32;
    if (op.code == ir::OpCode::kStridedLoad || op.code == ir::OpCode::kStridedStore) {
      if (is_word && ref.shape.back() == kLanes && op.at("strides").items.back().as_int() == 1)
        return;
      return warn(access,
                  "a strided access needs 32-bit elements, 128 columns and no stride along them");
    }
    const auto is_dynamic = [&](size_t from_end) {
      return !is_constant(op.operands[ref_group + ref.rank() + 1 - from_end]);
    };
    if (start_of(lanes) % kLanes != 0 && is_dynamic(1)) {
      warn(access,
           fmt::format("a run-time start at column {} is not a multiple of 128", start_of(lanes)));
    } else if (start_of(rows) % kSublanes != 0 &&
               !(is_word && (rows.size == 1 || ref.shape.back() <= kLanes)) && is_dynamic(2)) {
      warn(access,
           fmt::format("a run-time start at row {} is not a multiple of 8", start_of(rows)));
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
      warn(access,
           fmt::format("a DMA of {} columns from column {} does not move whole tiles of 128",
                       lanes.size, start_of(lanes)));
    } else if (whole.shape.back() > kLanes && rows.size > 1 && start_of(rows) % kSublanes != 0 &&
               whole.shape.end()[-2] >= kSublanes) {
      warn(access,
           fmt::format("a DMA from row {} of an array wider than 128 does not start on a tile",
                       start_of(rows)));
    }
  }

  void warn(const Access& access, const std::string& rule) {
    const std::string& name = access.view.buffer->allocation.name;
    run_.findings.report({Kind::kMisaligned, access.site.op, &access.view.buffer->allocation}, [&] {
      return Finding{
          .message = fmt::format("the TPU compiler may refuse this access to `{}`: {}", name, rule),
          .places = {run_.place(access.site, fmt::format("accesses `{}`", name))},
          .notes = {"this rule is known from older versions of the compiler, and newer ones may "
                    "accept more"},
          .is_error = false};
    });
  }

  Run& run_;
};

}  // namespace

std::unique_ptr<Observer> alignment_checker(Run& run) {
  return std::make_unique<AlignmentChecker>(run);
}

}  // namespace plsim::sim
