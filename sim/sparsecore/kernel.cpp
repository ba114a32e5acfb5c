#include "sim/sparsecore/kernel.h"

#include <fmt/format.h>

#include "ir/verifier_rules.h"
#include "sim/sparsecore/engine.h"
#include "sim/sparsecore/ops.h"
#include "sim/tpu/memory_demand.h"

namespace plsim::sim::sparsecore {
namespace {

using ir::require;
using Owner = Allocation::Owner;

// Those after the indices of the grid or mesh.
std::span<const std::unique_ptr<ir::Value>> refs_of(const ir::Operation& function) {
  const auto& arguments = function.regions[0].arguments;
  const auto is_ref = [](const auto& argument) { return argument->type.is_memref(); };
  return {std::ranges::find_if(arguments, is_ref), arguments.end()};
}

bool names_subcores(const ir::Operation& module) {
  bool names = false;
  const auto look_at = [&](const auto& values) {
    for (const auto& value : values)
      names |= tpu::stated_home(value->type).value_or(CoreKind::kTensor) != CoreKind::kTensor;
  };
  ir::walk(module, [&](const ir::Operation& op) {
    look_at(op.operands);
    if (op.code == ir::OpCode::func_func) names |= tpu::kind_of(op) != CoreKind::kTensor;
  });
  return names;
}

Body read_body(const Program& program, const ir::Operation& function) {
  const CoreKind kind = tpu::kind_of(function);
  const ir::Shape mesh = function.at("iteration_bounds").as_ints();
  const ir::Attribute* windows = function.find("window_params");
  const auto has_blocks = [](const ir::Attribute& window) { return window.find("window_bounds"); };
  if (mesh.size() != (kind == CoreKind::kVector ? 2 : 1) ||
      (windows && std::ranges::any_of(windows->items, has_blocks)))
    refuse(function, "a grid that the compiler pipelines on a SparseCore; use pltpu.emit_pipeline");
  const semantics::SparseCores& chip = program.chip.sparse;
  const int64_t subcores = kind == CoreKind::kVector ? mesh[1] : 1;
  if (mesh[0] < 1 || mesh[0] > chip.cores || subcores < 1 || subcores > chip.subcores) {
    throw BadInput(fmt::format("the mesh has {} SparseCores of {} subcores, and {} has {} of {}",
                               mesh[0], subcores, program.chip.name, chip.cores, chip.subcores));
  }
  const auto& arguments = function.regions[0].arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ir::Type& type = arguments[i]->type;
    require(i < mesh.size() ? type == ir::Type() : type.is_memref() && !type.is_dynamic(),
            "mesh indices must be i32, and the other parameters refs of static shape");
  }
  require(arguments.size() >= mesh.size() + program.arrays.size(),
          "a subcore's parameters must be its mesh indices, inputs, outputs and scratch");
  return {&function, kind, static_cast<int>(mesh[0]), static_cast<int>(subcores)};
}

void pair_up(Allocation& first, Allocation& second) {
  first.counterpart = &second;
  second.counterpart = &first;
}

// The tiling may add to it.
int64_t unpadded_bytes(const Allocation& allocation) {
  return allocation.type.count() * ir::bit_width(allocation.type.element) / 8;
}

void add_memory_demands(Program& program) {
  const semantics::SparseCores& chip = program.chip.sparse;
  const int64_t pool = chip.subcores * chip.vmem_bytes;
  const auto own = tpu::largest_nest(program, ir::MemorySpace::kVmem, unpadded_bytes);
  auto shared = tpu::largest_nest(program, ir::MemorySpace::kSharedVmem, unpadded_bytes);
  std::vector<MemoryDemand>& demands = program.memory_demands;
  demands.push_back({"a subcore's VMEM", chip.vmem_bytes, chip.vmem_bytes, false, own, false});
  if (shared.empty()) return;
  demands.push_back({"shared VMEM", pool, pool, false, shared, false});
  for (const auto& [allocation, bytes] : own) shared.push_back({allocation, bytes * chip.subcores});
  demands.push_back({"shared VMEM and the subcores' own", pool, pool, false, shared, false, true});
}

// Without the TensorCore's tiles, each row is padded to eight words.
void pad_rows(Program& program) {
  constexpr int64_t kTileBits = int64_t{8} * 32;
  for (Allocation& allocation : program.allocations) {
    ir::Shape& shape = allocation.padded_shape = allocation.type.shape;
    if (!shape.empty())
      shape.back() = ir::round_up(shape.back(), kTileBits / ir::bit_width(allocation.type.element));
  }
}

void bind_body(SubcoreBinder& b, const Kernel& kernel, const Body& body) {
  Binder::Slots arguments;
  for (const auto& argument : body.function->regions[0].arguments)
    arguments.push_back(b.temporary(argument->type));
  b.enter(body);
  b.emit([&kernel, arguments, indices = arguments.size() - kernel.parameters.size()](Thread& t) {
    const Unit& unit = subcore_of(t).unit;
    for (size_t i = 0; i < indices; ++i)
      t.set_integer(arguments[i], i == 0 ? unit.core : unit.subcore);
    for (size_t i = indices; i < arguments.size(); ++i)
      t.ref(arguments[i]) = View(t.run.buffers.at(*kernel.parameters[i - indices], t.agent));
  });
  b.scopes.within(b, [&] { b.region(body.function->regions[0], arguments); });
  b.emit([](Thread&) { return Flow::kDone; });
}

}  // namespace

Kernel::Kernel(Program& program) : parameters(program.arrays.begin(), program.arrays.end()) {
  if (program.chip.sparse.cores == 0)
    throw BadInput(fmt::format("{} has no SparseCore", program.chip.name));
  for (const auto& function : program.module->regions[0].ops) {
    const CoreKind kind = tpu::kind_of(*function);
    if (kind == CoreKind::kTensor) continue;
    require(std::ranges::count(bodies, kind, &Body::kind) == 0,
            "two programs for one kind of core");
    bodies.push_back(read_body(program, *function));
    add_arrays(program, *function);
  }
  if (bodies.empty() && refs_of(program.kernel).size() >= program.arrays.size())
    add_arrays(program, program.kernel);
  if (!bodies.empty()) add_scratch(program);

  const auto is_barrier = [](const Allocation& allocation) {
    return allocation.outlives_launch && allocation.owner == Owner::kUnit &&
           !allocation.counterpart;
  };
  const auto found = std::ranges::find_if(program.allocations, is_barrier);
  Allocation* tensor_cores = found == program.allocations.end() ? nullptr : &*found;
  Allocation& own = tpu::allocate_barrier(program);
  if (tensor_cores) pair_up(own, *tensor_cores);
  barrier = &own;

  ir::walk(*program.module, [&](const ir::Operation& op) {
    uses_barrier |= op.code == ir::OpCode::tpu_sem_barrier;
    has_parallel_loops |= is_parallel_loop(op);
    has_remote_dmas |= op.code == ir::OpCode::tpu_enqueue_dma && (op.optional(4) || op.optional(5));
  });
}

void Kernel::add_arrays(Program& program, const ir::Operation& function) {
  const CoreKind kind = tpu::kind_of(function);
  for (size_t i = 0; i < program.arrays.size(); ++i) {
    Allocation& array = *program.arrays[i];
    const ir::Value& argument = *refs_of(function)[i];
    const bool is_subcores = tpu::stated_home(argument.type).value_or(kind) != CoreKind::kTensor;
    if (kind != CoreKind::kTensor) {
      require(
          argument.type.shape == array.type.shape && argument.type.element == array.type.element,
          "a parameter must have its array's type");
      if (!argument.location.name.empty()) array.name = argument.location.name;
      array.is_written |= may_write(function, argument);
      if (&function == &program.kernel) array.type = argument.type;
    }
    if (!is_subcores || argument.type.space() == ir::MemorySpace::kMain) continue;
    if (ir::is_number(array.type.element)) {
      const bool is_alone = !bodies.empty() && bodies.back().cores * bodies.back().subcores == 1;
      if (array.is_written && !is_alone)
        refuse(function,
               fmt::format("`{}` is an output in the memory of each subcore", array.name));
      continue;
    }
    if (!array.counterpart) {
      Allocation& own = program.allocate(array.name, argument.type, Owner::kUnit, &program.kernel);
      own.outlives_launch = true;
      pair_up(own, array);
      passed_semaphores.push_back(&own);
    }
    parameters[i] = array.counterpart;
  }
}

void Kernel::add_scratch(Program& program) {
  const size_t count = refs_of(*bodies[0].function).size();
  for (const Body& body : bodies)
    require(refs_of(*body.function).size() == count, "all programs take the same refs");
  if (count > program.arrays.size() && tpu::kind_of(program.kernel) == CoreKind::kTensor)
    refuse(program.kernel, "scratch that a TensorCore and a SparseCore share");
  for (size_t i = program.arrays.size(); i < count; ++i) {
    // The owner's function sees a plain memory space, and the other's names the owner.
    std::string name = fmt::format("scratch {}", i - program.arrays.size());
    const ir::Type* type = &refs_of(*bodies[0].function)[i]->type;
    const ir::Operation* owner = bodies[0].function;
    for (const Body& body : bodies) {
      const ir::Value& argument = *refs_of(*body.function)[i];
      require(argument.type.shape == type->shape && argument.type.element == type->element,
              "all programs take the same refs");
      const bool is_foreign = tpu::stated_home(argument.type).has_value();
      if (is_foreign) type = &argument.type;
      if (!is_foreign) owner = body.function;
      if (!argument.location.name.empty() && argument.location.name != "_" && !is_foreign)
        name = argument.location.name;
    }
    const bool is_in_hbm = type->space() == ir::MemorySpace::kMain && ir::is_number(type->element);
    parameters.push_back(
        &program.allocate(name, *type, is_in_hbm ? Owner::kDevice : Owner::kUnit, owner));
  }
}

int Kernel::vector_subcores() const {
  const auto body = std::ranges::find(bodies, CoreKind::kVector, &Body::kind);
  return body == bodies.end() ? 0 : body->subcores;
}

void compile(Program& program) {
  if (!names_subcores(*program.module)) return;
  SubcoreBinder binder(program);
  const auto kernel = std::make_shared<Kernel>(program);
  binder.barrier = kernel->barrier;
  for (Body& body : kernel->bodies) {
    binder.place(body.entry = binder.label());
    bind_body(binder, *kernel, body);
  }
  if (!binder.has_tc_tiling && program.parts.size() == 1) pad_rows(program);
  add_memory_demands(program);
  program.signature.has_doubtful_barrier =
      !kernel->bodies.empty() && program.signature.entry == Entry::kBarrier;
  binder.part().make_engine = [kernel, part = binder.part_index](Run& run) {
    return std::make_unique<SparseCoreEngine>(run, *kernel, part);
  };
}

}  // namespace plsim::sim::sparsecore
