#include "sim/tpu/sharing.h"

namespace plsim::sim::tpu {
namespace {

// Whether a step can hand something on only through scratch and the blocks of its outputs.
bool keeps_to_its_blocks(const Program& program, const Kernel& kernel, const Liveness& liveness) {
  const ir::Effects effects = effects_within(program.kernel, liveness);
  bool keeps =
      (effects.signals | effects.awaits | effects.polls) == 0 &&
      !effects.has(ir::Effects::kUsesCoreState) && !kernel.has_annotations &&
      !program.uses_device_state &&
      std::ranges::count(kernel.semantics, Semantics::kCoreParallel) == 0 &&
      std::ranges::all_of(program.signature.aliased_input, [](int input) { return input < 0; });
  ir::walk(program.kernel, [&](const ir::Operation& op) {
    keeps &= op.code != ir::OpCode::tpu_log && op.code != ir::OpCode::tpu_log_buffer;
  });
  const auto& arguments = program.kernel.regions[0].arguments;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Parameter& parameter = kernel.parameters[i];
    if (const Allocation* whole = parameter.allocation) {
      keeps &=
          !parameter.initial && (whole->owner != Allocation::Owner::kDevice || !whole->is_written);
    } else if (const Window& window = kernel.windows[parameter.window]; window.is_output) {
      keeps &= window.pad_low.empty() && ir::bit_width(window.array->type.element) >= 8;
    } else {
      keeps &= !may_write(program.kernel, *arguments[kernel.grid.size() + i]);
    }
  }
  return keeps;
}

}  // namespace

int64_t most_shares(const Program& program, const Kernel& kernel, const Liveness& liveness) {
  // Starting a share costs about as much as moving this many bytes.
  constexpr double kFewestBytes = 1 << 19;
  constexpr int64_t kGuessedSize = 16;
  auto bytes = static_cast<double>(program.frame.bytes);
  for (const Window& window : kernel.windows)
    bytes += static_cast<double>(window.buffers[0]->type.bytes());
  int64_t outermost = 1;
  for (int64_t size : kernel.grid) {
    if (size == ir::kDynamic) size = kGuessedSize;
    if (outermost <= 1) outermost = size;
    bytes *= static_cast<double>(size);
  }
  const double most = std::min({static_cast<double>(outermost), bytes / kFewestBytes, 1e6});
  return most >= 2 && keeps_to_its_blocks(program, kernel, liveness) ? static_cast<int64_t>(most)
                                                                     : 1;
}

}  // namespace plsim::sim::tpu
