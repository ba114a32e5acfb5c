#include "sim/memory/buffer.h"

namespace plsim::sim {
namespace {

template <class Element>
void make_cells(std::vector<Element>& cells, const Buffer& buffer, const Element& initial) {
  cells.assign(buffer.size, initial);
  for (int64_t i = 0; i < buffer.size; ++i) {
    cells[i].id = mix(buffer.id, i);
    cells[i].buffer = &buffer;
    cells[i].cell = i;
  }
}

}  // namespace

Buffer::Buffer(const Allocation& allocation, int device, int unit, size_t serial,
               std::byte* storage)
    : allocation(allocation),
      device(device),
      unit(unit),
      serial(serial),
      size(allocation.type.bytes()),
      id(mix(mix(allocation.index, device), unit)) {
  if (ir::is_semaphore(allocation.type.element)) {
    make_cells(semaphores, *this, Semaphore());
  } else if (allocation.type.element == ir::ElementType::kBarrier) {
    make_cells(barriers, *this, Barrier(allocation.op->int_or("arrivals", 1)));
  } else if (storage) {
    data = storage;
  } else {
    owned = std::make_unique_for_overwrite<std::byte[]>(size);
    data = owned.get();
    forget(kNeverWritten);
  }
}

Cell Allocation::cell(int64_t position) const {
  return {name, type.count() <= 1 ? ir::Shape() : ir::unravel(position, type.shape)};
}

}  // namespace plsim::sim
