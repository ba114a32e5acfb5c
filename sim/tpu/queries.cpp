// What a kernel can ask about its launch.

#include <fmt/format.h>

#include "ir/verifier_rules.h"
#include "sim/tpu/engine.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {

// plsim.spaces has the space that the caller demands for each array. XLA chooses for the others,
// and plsim takes that to be HBM.
void tpu_memref_memory_space_is(CoreBinder& b, const ir::Operation& op) {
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

// pl.num_programs, of a grid whose size is known only at run time.
void tpu_iteration_bound(CoreBinder& b, const ir::Operation& op) {
  b.emit([dimension = static_cast<size_t>(op.at("dim").as_int()), result = b.result()](Thread& t) {
    const ir::Shape& grid = static_cast<Core&>(t).grid;
    if (dimension >= grid.size()) throw Unsupported("the grid has no such dimension");
    t.set_integer(result, grid[dimension]);
  });
}

}  // namespace plsim::sim::tpu
