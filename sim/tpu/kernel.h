#pragma once

#include <memory>
#include <optional>

#include "sim/exec/binder.h"

namespace plsim::sim::tpu {

// An operand that the pipeline moves block by block.
struct Window {
  const Allocation* array = nullptr;
  std::vector<const Allocation*> buffers;  // one or two
  const Allocation* semaphores = nullptr;  // one for each buffer
  const ir::Operation* index_map = nullptr;
  ir::Shape block;
  ir::Shape pad_low, pad_high;  // if the index map gives elements rather than blocks
  bool is_output = false;
  bool is_fetched = false;  // every input; an output only if it is to keep what the array holds
  bool may_revisit = false;
  std::optional<size_t> aliased_output;  // of an input: the window that writes the same blocks
};

// One of the kernel's parameters after the grid indices.
struct Parameter {
  const Allocation* allocation = nullptr;  // unless it is a window
  size_t window = 0;
  const Allocation* initial = nullptr;  // the input that a core's own copy starts from
};

enum class Semantics : uint8_t { kArbitrary, kParallel, kCoreParallel };

// What the attributes of a Mosaic function say about its launch.
struct Kernel {
  explicit Kernel(Program& program);

  ir::Shape grid;  // may hold ir::kDynamic, for which the first inputs give the sizes
  std::vector<Semantics> semantics;
  bool names_cores = false;  // so it relies on which core takes which steps
  bool has_annotations = false;
  size_t prefetched = 0;
  std::vector<Parameter> parameters;
  std::vector<Window> windows;
  std::vector<const Allocation*> scratch;
  const Allocation* barrier = nullptr;
  bool uses_barrier = false;
  int64_t collective_id = 0;
  int64_t pipeline_ops = 0;  // that a core runs besides those of its steps
};

Allocation& allocate_barrier(Program& program);

// Reads the kernel, binds its ops and gives the program its engine.
void compile(Program& program);

}  // namespace plsim::sim::tpu
