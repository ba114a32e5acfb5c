#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "ir/operation.h"
#include "semantics/host_threads.h"
#include "sim/memory/interval_map.h"
#include "sim/sync/barrier.h"
#include "sim/sync/semaphore.h"

namespace plsim::sim {

// Why an element is undefined. Memory starts with one of the causes named here; the first read
// trades it for a number of its own, which also says where that read was (see Origins).
using Origin = uint8_t;
inline constexpr Origin kDefined = 0;
inline constexpr Origin kNeverWritten = 1;
inline constexpr Origin kOverhang = 2;
inline constexpr Origin kNotFetched = 3;
inline constexpr Origin kOverlaid = 4;  // by another group of its RefUnion
inline constexpr Origin kFirstTraced = 5;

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
  bool takes_room = true;  // only the largest group of a union does

  // "name[1, 2]" for the element at a row-major position.
  std::string element_name(int64_t cell) const;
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

  const Allocation& allocation;
  const int device;
  const int unit;
  const size_t serial;  // numbers the buffers of a run
  const int64_t size;
  const uint64_t id;  // the same in every run
  std::unique_ptr<std::byte[]> owned;
  std::byte* data = nullptr;
  IntervalMap<Origin> undefined;
  IntervalMap<int> written_layouts;  // of a RefUnion: the layout of each byte's last write
  std::vector<Semaphore> semaphores;
  std::vector<Barrier> barriers;
  std::unique_ptr<semantics::Backlog> backlog;  // of an accumulator: sums that host threads owe it
};

}  // namespace plsim::sim
