#include "sim/checks/checkers.h"

// What PTX, and JAX's own address arithmetic, need aligned on a GPU.
namespace plsim::sim {
namespace {

constexpr int64_t kTmaAlignment = 16;
constexpr int64_t kNarrowestMultimem = 4;

class AlignmentChecker final : public Observer {
 public:
  explicit AlignmentChecker(Run& run) : run_(run) {}

  void on_access(const Access& access) override {
    if (access.view.stray_tile != 0) report_stray_start(access);
    if (access.via == Via::kTma) check_address(access, kTmaAlignment);
    if (access.via == Via::kMultimem)
      check_address(access, access.site.op->int_or("vector_bytes", kNarrowestMultimem));
  }

 private:
  void check_address(const Access& access, int64_t alignment) {
    const View& view = access.view;
    const int64_t bits = advance(0, view.offset, std::min(8, ir::bit_width(view.element)));
    if (view.parent || bits % (8 * std::clamp<int64_t>(alignment, 1, kTmaAlignment)) == 0) return;
    const Allocation& allocation = view.buffer->allocation;
    run_.findings.report({access.site.op, &allocation}, [&] {
      return MisalignedAddress{allocation.name, access.via, bits / 8, alignment,
                               run_.place(access.site)};
    });
  }

  void report_stray_start(const Access& access) {
    const View& view = access.view;
    const Allocation& allocation = view.buffer->allocation;
    run_.findings.report({access.site.op, &allocation}, [&] {
      return StartInsideTile{allocation.name, view.stray_start, view.stray_tile,
                             allocation.space == ir::MemorySpace::kSmem, run_.place(access.site)};
    });
  }

  Run& run_;
};

}  // namespace

std::unique_ptr<Observer> alignment_checker(Run& run) {
  return std::make_unique<AlignmentChecker>(run);
}

}  // namespace plsim::sim
