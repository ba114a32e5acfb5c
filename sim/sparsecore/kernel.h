#pragma once

#include "sim/tpu/units.h"

namespace plsim::sim::sparsecore {

using tpu::CoreKind;
using tpu::Unit;

// The program of one kind of subcore. Every point of its mesh is a thread.
struct Body {
  const ir::Operation* function;
  CoreKind kind;
  int cores, subcores;
  Label entry{};
};

// What the SparseCores do and hold in a launch.
struct Kernel {
  explicit Kernel(Program& program);

  // The mesh's vector subcores in each SparseCore.
  int vector_subcores() const;

  std::vector<Body> bodies;
  std::vector<const Allocation*> parameters;  // after the mesh's indices
  // Each subcore's own instance of the semaphores that the launch takes or returns.
  std::vector<const Allocation*> passed_semaphores;
  const Allocation* barrier = nullptr;  // the semaphore, unless the TensorCores have none either
  bool uses_barrier = false;
  bool has_remote_dmas = false;
  bool has_parallel_loops = false;

 private:
  void add_arrays(Program& program, const ir::Operation& function);
  void add_scratch(Program& program);
};

// Adds a part for the subcores, if the program runs on any or addresses them.
void compile(Program& program);

}  // namespace plsim::sim::sparsecore
