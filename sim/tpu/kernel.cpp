#include "sim/tpu/kernel.h"

#include <fmt/format.h>

#include "ir/verifier_rules.h"
#include "sim/tpu/engine.h"
#include "sim/tpu/memory_demand.h"
#include "sim/tpu/ops.h"
#include "sim/tpu/pipeline.h"
#include "sim/tpu/refusals.h"
#include "sim/tpu/sharing.h"

namespace plsim::sim::tpu {
namespace {

using ir::require;
using Owner = Allocation::Owner;

std::vector<Semantics> read_semantics(const ir::Operation& function, size_t rank) {
  std::vector<Semantics> semantics;
  if (const ir::Attribute* list = function.find("dimension_semantics")) {
    for (const ir::Attribute& item : list->items) {
      const std::string_view name = item.as_text();
      if (name != "arbitrary" && name != "parallel" && name != "core_parallel") {
        refuse(function, fmt::format("the dimension semantics '{}'", name));
      }
      semantics.push_back(name == "arbitrary"  ? Semantics::kArbitrary
                          : name == "parallel" ? Semantics::kParallel
                                               : Semantics::kCoreParallel);
    }
  }
  semantics.resize(rank, Semantics::kArbitrary);
  // JAX lowers a mesh of cores as a parallel dimension, whose index is then the core's.
  if (rank > 0 && function.int_or("plsim.core_mesh", 0) != 0) {
    semantics[0] = Semantics::kCoreParallel;
  }
  return semantics;
}

const ir::Operation& find_index_map(const Program& program, std::string_view name, size_t arguments,
                                    size_t rank) {
  for (const auto& function : program.module->regions[0].ops) {
    if (function->at("sym_name").as_text() != name) continue;
    const ir::Region& body = function->regions[0];
    bool fits = body.arguments.size() == arguments && body.ops.back()->operands.size() == rank;
    for (size_t i = 0; fits && i < arguments; ++i) {
      fits = body.arguments[i]->type == program.kernel.regions[0].arguments[i]->type;
    }
    for (const ir::Value* index : body.ops.back()->operands) {
      fits &= index->type.kind == ir::Type::Kind::kScalar && ir::is_integer(index->type.element);
    }
    require(fits,
            "an index map takes the grid indices and prefetched refs, and gives an index for each "
            "dimension");
    return *function;
  }
  throw BadInput(fmt::format("there is no index map @{}", name));
}

Window read_window(Program& program, const ir::Attribute& params, const ir::Value& parameter,
                   size_t array_index, size_t map_arguments) {
  const Allocation& array = *program.arrays[array_index];
  Window window{.array = &array,
                .block = params.find("window_bounds")->as_ints(),
                .is_output = array_index >= program.signature.inputs.size()};
  const size_t rank = array.type.rank();
  require(window.block == parameter.type.shape && window.block.size() == rank &&
              parameter.type.element == array.type.element && params.find("transform_indices"),
          "a window must fit its parameter and its array");
  if (ir::is_semaphore(array.type.element)) refuse(program.kernel, "a window of semaphores");
  window.index_map =
      &find_index_map(program, params.find("transform_indices")->as_text(), map_arguments, rank);
  if (const ir::Attribute* kind = params.find("window_kind")) {
    const auto pads = kind->as_int_lists();
    require(pads.size() == 2 && pads[0].size() == rank && pads[1].size() == rank,
            "bad window_kind");
    window.pad_low = pads[0];
    window.pad_high = pads[1];
  }
  const ir::Attribute* revisit = params.find("revisit_mode");
  window.may_revisit = revisit && revisit->as_text() == "any";
  // A block that is the whole of an aliased array may be the input's own memory; see aliases.cpp.
  const bool is_aliased = array.index < program.signature.inputs.size();
  window.is_fetched =
      !window.is_output || window.may_revisit || (is_aliased && window.block == array.type.shape);
  const ir::Attribute* mode = params.find("pipeline_mode");
  const int64_t count = mode && mode->as_text() == "synchronous" ? 1 : 2;
  // tpu-inference sets its limits on the premise that an array of one block gets one buffer.
  const bool has_one_block =
      std::ranges::equal(window.block, array.type.shape, std::greater_equal());
  for (int64_t i = 0; i < count; ++i) {
    Allocation& buffer =
        program.allocate(array.name, parameter.type, Owner::kUnit, &program.kernel);
    buffer.takes_room = i == 0 || !has_one_block;
    window.buffers.push_back(&buffer);
  }
  window.semaphores = &program.allocate(
      array.name, {ir::Type::Kind::kMemRef, ir::ElementType::kDmaSemaphore, {count}}, Owner::kUnit,
      &program.kernel);
  return window;
}

void link_aliases(std::vector<Window>& windows) {
  for (Window& input : windows) {
    for (size_t i = 0; i < windows.size() && !input.is_output; ++i) {
      const Window& output = windows[i];
      if (output.is_output && output.array == input.array && output.block == input.block &&
          output.pad_low == input.pad_low) {
        input.aliased_output = i;
      }
    }
  }
}

}  // namespace

Allocation& allocate_barrier(Program& program) {
  Allocation& barrier =
      program.allocate("barrier semaphore", {ir::Type::Kind::kMemRef, ir::ElementType::kSemaphore},
                       Owner::kUnit, &program.kernel);
  barrier.outlives_launch = true;
  return barrier;
}

Kernel::Kernel(Program& program) {
  const ir::Operation& function = program.kernel;
  const auto& arguments = function.regions[0].arguments;
  if (const ir::Attribute* bounds = function.find("iteration_bounds")) grid = bounds->as_ints();
  if (grid.size() > ir::kMaxRank) refuse(function, "a grid of more than 10 dimensions");
  semantics = read_semantics(function, grid.size());
  ir::walk(*program.module, [&](const ir::Operation& op) {
    names_cores |= (op.code == ir::OpCode::tpu_enqueue_dma && op.optional(5)) ||
                   (op.code == ir::OpCode::tpu_sem_signal && op.optional(3));
    has_annotations |= op.code == ir::OpCode::tpu_annotate;
    uses_barrier |= op.code == ir::OpCode::tpu_sem_barrier;
  });
  prefetched = function.int_or("scalar_prefetch", 0);
  const size_t dynamic = std::count(grid.begin(), grid.end(), ir::kDynamic);
  const size_t passed = program.arrays.size() - dynamic;
  require(dynamic <= program.signature.inputs.size() &&
              prefetched <= program.signature.inputs.size() - dynamic &&
              arguments.size() == grid.size() + passed + function.int_or("scratch_operands", 0),
          "the kernel's parameters must be its grid indices, inputs, outputs and scratch");
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ir::Type& type = arguments[i]->type;
    require(i < grid.size() ? type == ir::Type() : type.is_memref() && !type.is_dynamic(),
            "grid indices must be i32, and the other parameters refs of static shape");
  }
  for (size_t i = 0; i < dynamic; ++i) {
    const ir::Type& size = program.arrays[i]->type;
    require(size.count() == 1 && ir::is_integer(size.element),
            "a dynamic grid size must be one integer");
  }

  const ir::Attribute* all_params = function.find("window_params");
  for (size_t i = 0; i < arguments.size() - grid.size(); ++i) {
    const ir::Value& argument = *arguments[grid.size() + i];
    const std::string& name = argument.location.name;
    if (i >= passed) {
      scratch.push_back(
          &program.allocate(name.empty() ? fmt::format("scratch {}", i - passed) : name,
                            argument.type, Owner::kUnit, &function));
      parameters.push_back({scratch.back()});
      continue;
    }
    Allocation& array = *program.arrays[dynamic + i];
    if (!name.empty()) array.name = name;
    if (all_params && i >= prefetched && i - prefetched < all_params->items.size() &&
        all_params->items[i - prefetched].find("window_bounds")) {
      parameters.push_back({.window = windows.size()});
      windows.push_back(read_window(program, all_params->items[i - prefetched], argument,
                                    dynamic + i, grid.size() + prefetched));
      continue;
    }
    require(argument.type.shape == array.type.shape && argument.type.element == array.type.element,
            "a parameter without a window must have its array's type");
    const bool is_written = may_write(function, argument);
    const ir::MemorySpace space = argument.type.space();
    // Each core gets its own copy of an input in its SMEM or VMEM, which shows once it is written.
    if (is_written && !array.is_written &&
        (space == ir::MemorySpace::kSmem || space == ir::MemorySpace::kVmem)) {
      parameters.push_back(
          {&program.allocate(array.name, argument.type, Owner::kUnit, &function), 0, &array});
      continue;
    }
    array.type = argument.type;
    array.is_written |= is_written;
    parameters.push_back({&array});
  }
  link_aliases(windows);
  if (const int64_t bytes = function.int_or("plsim.internal_scratch", 0); bytes > 0) {
    require(bytes <= ir::kMaxElements, "plsim.internal_scratch is too large");
    program.allocate(
        "internal scratch",
        {ir::Type::Kind::kMemRef, ir::ElementType::kI8, {bytes}, "#tpu.memory_space<vmem>"},
        Owner::kThread, &function);
  }
  collective_id = function.int_or("plsim.collective_id", 0);
  barrier = &allocate_barrier(program);
}

void compile(Program& program) {
  CoreBinder binder(program);
  const auto kernel = std::make_shared<Kernel>(program);
  binder.barrier = kernel->barrier;
  kernel->pipeline_ops = bind_pipeline(binder, *kernel, binder.scopes);
  program.most_shares = most_shares(program, *kernel, binder.liveness());
  program.memory_demands = memory_demands(program);
  find_refusals(program, *kernel, binder.liveness());
  binder.part().make_engine = [kernel, part = binder.part_index](Run& run) {
    return std::make_unique<TpuEngine>(run, *kernel, part);
  };
}

}  // namespace plsim::sim::tpu
