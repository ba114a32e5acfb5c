#pragma once

#include "semantics/reduction.h"
#include "sim/exec/binder.h"
#include "sim/exec/run.h"

// What indexed accesses and indirect DMAs have in common.
namespace plsim::sim::sparsecore {

using Positions = std::vector<int64_t>;

// Reports `value` if one of the elements at `positions` is undefined.
void require_defined(const Thread& t, const Vector& value, const Positions& positions,
                     std::string_view decides);

// The lanes that a mask has set, or all `count` if there is none.
Positions active_lanes(const Thread& t, const std::optional<Slot>& mask, int64_t count);

// Reports an index outside an axis of `view`, and halts unless a rule allows it. One that the op
// skips is only noted, unless the run is strict.
struct IndexUse {
  AccessKind kind;
  bool is_of_dma = false;
  bool is_skipped = false;
};
void report_index(const Thread& t, const View& view, size_t axis, int64_t lane, int64_t index,
                  int64_t size, IndexUse use);

// The positions in `indices` by rounds: first each index's first position, then each one's second.
std::vector<Positions> rounds_of(const Positions& indices);

// Adds row i of `rows` to row indices[i] of `target`, from the first up. It has been announced.
void add_rows(Run& run, const Site& site, const Vector& rows, const View& target,
              const semantics::AtomicKernel& add);

// Copies `count` elements with their definedness.
void copy_elements(const Vector& from, int64_t from_index, const Vector& to, int64_t to_index,
                   int width, int64_t count = 1);

inline semantics::AtomicKernel adder(const Binder& b, ir::ElementType element) {
  return semantics::atomic_kernel(b.chip(), semantics::Combiner::kAdd, element);
}

}  // namespace plsim::sim::sparsecore
