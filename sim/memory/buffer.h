#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "ir/operation.h"
#include "semantics/host_threads.h"
#include "sim/memory/staging.h"
#include "sim/report/facts.h"
#include "sim/sync/barrier.h"
#include "sim/sync/semaphore.h"

namespace plsim::sim {

// What is known about a buffer before the launch runs.
struct Allocation {
  enum class Owner : uint8_t { kDevice, kUnit, kThread };  // a unit is a TPU core or a GPU block

  size_t index = 0;  // in the program's list
  std::string name;
  ir::Type type;
  Owner owner = Owner::kDevice;
  const ir::Operation* op = nullptr;  // that makes it
  ir::Shape padded_shape;             // on a TPU
  bool is_written = true;
  bool outlives_launch = false;  // semaphores only
  ir::MemorySpace space = type.space();
  // In a TPU's RefUnion, whose layout is the compiler's secret: the members of the other groups.
  std::vector<const Allocation*> overlays;
  bool takes_room = true;  // of a union, only the largest group does

  bool is_read_side_by_side = false;  // by several threads, each taking some columns
  uint8_t part = 0;                   // of the program, whose cores own it

  // Of semaphores that TensorCores and subcores both have: those of the other side.
  const Allocation* counterpart = nullptr;

  // The element at a row-major position.
  Cell cell(int64_t position) const;
};

// A row-major array, or an array of semaphores or barriers.
struct Buffer {
  // Takes `storage` if it is given, and makes its own otherwise.
  Buffer(const Allocation& allocation, int device, int unit, size_t serial, std::byte* storage);

  void forget(Origin cause) { undefined.assign({0, size}, cause); }

  // Call before using `data`.
  void catch_up() const {
    if (backlog) backlog->finish();
  }

  // Call before using `data` with no access that says where.
  void load_all() const {
    if (staging) staging->reach({0, size}, false);
  }

  const Allocation& allocation;
  const int device;
  const int unit;
  const size_t serial;  // numbers the buffers of a run
  const int64_t size;
  const uint64_t id;  // the same in every run
  std::unique_ptr<std::byte[]> owned;
  std::unique_ptr<Staging> staging;  // then it holds the data
  std::byte* data = nullptr;
  IntervalMap<Origin> undefined;
  IntervalMap<int> written_layouts;  // of a RefUnion: the layout of each byte's last write
  std::vector<Semaphore> semaphores;
  std::vector<Barrier> barriers;
  std::vector<int32_t> handles;                 // of a TPU's semaphores that are passed or returned
  bool has_past = false;                        // an earlier launch may not be done with it
  std::unique_ptr<semantics::Backlog> backlog;  // of an accumulator: sums that host threads owe it
};

// Each is null if the gate is something else.
inline const Semaphore* as_semaphore(const Gate& gate) {
  return gate.buffer && gate.buffer->barriers.empty() ? static_cast<const Semaphore*>(&gate)
                                                      : nullptr;
}
inline const Barrier* as_barrier(const Gate& gate) {
  return gate.buffer && !gate.buffer->barriers.empty() ? static_cast<const Barrier*>(&gate)
                                                       : nullptr;
}

// These two are for a gate that has a buffer.
inline Cell cell_of(const Gate& gate) { return gate.buffer->allocation.cell(gate.cell); }
inline bool counts_bytes(const Gate& gate) {
  return gate.buffer->allocation.type.element == ir::ElementType::kDmaSemaphore;
}

}  // namespace plsim::sim
