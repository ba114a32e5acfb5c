#include "sim/exec/buffers.h"

#include <fmt/format.h>

#include "sim/exec/run.h"

namespace plsim::sim {

std::unique_ptr<Buffer> Buffers::make(const Allocation& allocation, int device, int unit,
                                      std::byte* storage) {
  if (!storage) count_bytes(allocation.type.bytes());
  auto buffer = std::make_unique<Buffer>(allocation, device, unit, made_++, storage);
  run_.notify(&Observer::on_scope, ScopeChange{{}, Boundary::kCreation, *buffer});
  return buffer;
}

void Buffers::retire(const Buffer& buffer) {
  run_.notify(&Observer::on_scope, ScopeChange{{}, Boundary::kDestruction, buffer});
  bytes_ -= buffer.size;
}

Buffer& Buffers::at(const Allocation& allocation, int device, int unit) {
  if (allocation.owner != Allocation::Owner::kDevice)
    return run_.engines[allocation.part]->unit_buffer(allocation, device, unit);
  std::unique_ptr<Buffer>& buffer = run_.devices[device].buffers[allocation.index];
  if (!buffer) buffer = make(allocation, device, -1);
  return *buffer;
}

View Buffers::moved(View view, int device, int unit) {
  view.buffer = &at(view.buffer->allocation, device, unit);
  view.peer.reset();
  view.multicast = false;
  return view;
}

void Buffers::count_bytes(int64_t bytes) {
  bytes_ += bytes;
  if (bytes_ <= run_.options.max_bytes) return;
  throw Unsupported(fmt::format("the scratch buffers and values of `{}` need more than {} MiB",
                                run_.program.name, run_.options.max_bytes >> 20));
}

}  // namespace plsim::sim
