#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "ir/operation.h"
#include "semantics/chip.h"
#include "sim/memory/buffer.h"

namespace plsim::sim {

class Engine;
class Run;
class Thread;

// Of plsim's own ops and attributes. IR that does not state it has version 1.
inline constexpr int64_t kIrVersion = 1;

// Where a value lives in each thread's frame.
struct Slot {
  size_t offset = 0;  // in bytes, or the index of a ref
  uint32_t index = 0;
  int64_t count = 0;
  ir::ElementType element{};
  uint8_t width = 0;  // bytes of an element
  bool is_ref = false;
  bool is_indirect = false;  // the frame says where the value is, which may be in a buffer
};

struct FrameLayout {
  size_t bytes = 0;
  size_t slots = 0;
  size_t refs = 0;
  std::vector<std::pair<size_t, uint64_t>> constants;  // scalars, by offset
};

enum class Flow : uint8_t {
  kNext,
  kJumped,
  kPause,  // the instruction runs again when the thread is next picked
  kDone,
};

struct Label {
  size_t index;
};

struct Instruction {
  std::function<Flow(Thread&)> step;
  const ir::Operation* op;
};

// What orders a device's entry into the kernel against its peers' accesses.
enum class Entry : uint8_t {
  kBarrier,  // the runtime's barrier
  kCustom,   // the kernel's own, on the barrier semaphore
  kSkipped,  // nothing: an earlier launch has seen to it
};

// The arrays that a launch takes and gives, from the kernel's plsim.* attributes.
struct Signature {
  std::vector<ir::Type> inputs, outputs;
  std::vector<int> aliased_input;  // for each output, or -1
  int devices = 1;                 // that must run it together
  Entry entry = Entry::kBarrier;
  bool has_doubtful_barrier = false;  // which a strict run does without
};

// Bytes of an array as it is passed to a launch. A semaphore is passed as a 32-bit handle.
int64_t passed_bytes(const ir::Type& type);

// Buffers that are live together in one memory of a TPU core.
struct MemoryDemand {
  struct Part {
    const Allocation* allocation;
    int64_t padded_bytes;
  };

  std::string_view memory;
  int64_t capacity = 0;
  int64_t limit = 0;
  bool limit_is_stated = false;
  std::vector<Part> parts;
  bool is_padded = true;
  bool is_strict_only = false;
};

// Two accesses that are in order need a fence between them as well, if they take these proxies.
struct FenceRule {
  Proxy fence() const { return later == Proxy::kGeneric ? earlier : later; }

  Proxy earlier, later;
  std::optional<ir::MemorySpace> space;  // where it holds, if not everywhere
  bool warns_of_reads = false;           // as the earlier access, unless the run is strict
  bool is_strict_only = false;
};

// What one kind of core runs in a launch. The parts share the arrays, and run side by side.
struct Part {
  Label entry;
  std::function<std::unique_ptr<Engine>(Run&)> make_engine;
};

// A kernel, ready to run: flat code whose operands are already slots.
struct Program : std::enable_shared_from_this<Program> {
  // Parses and verifies the IR. Binders then add the parts.
  Program(const semantics::Chip& chip, std::string_view text);

  // It belongs to the newest part.
  Allocation& allocate(std::string name, ir::Type type, Allocation::Owner owner,
                       const ir::Operation* op);
  std::span<Allocation* const> outputs() const {
    return std::span(arrays).subspan(signature.inputs.size());
  }

  const semantics::Chip& chip;
  const std::shared_ptr<const std::string> text;
  std::unique_ptr<ir::Operation> module;
  const ir::Operation& kernel;
  std::string name;
  uint32_t hash = 0;  // of the ops, without their source lines
  Signature signature;
  bool uses_device_state = false;                         // semaphores that outlive the launch
  int64_t most_shares = 1;                                // see share.h
  mutable std::atomic<bool> has_dependent_steps = false;  // or else sharing has failed otherwise
  bool starts_early = false;  // while the launch before it may be running
  std::deque<Allocation> allocations;
  std::vector<Allocation*> arrays;  // inputs, then outputs; an aliased pair is one allocation
  std::vector<Instruction> code;
  std::vector<size_t> labels;
  FrameLayout frame;
  // A slot holds its value from the end of the value's op, and is then given to others.
  std::unordered_map<const ir::Value*, Slot> slots;
  std::vector<MemoryDemand> memory_demands;
  std::vector<std::variant<BrokenTileRule, RefusedOp>> refusals;
  std::vector<FenceRule> fence_rules;
  std::vector<Part> parts;
};

// "hbm", "gmem", "vmem", ...
std::string_view space_name(const Program& program, const Allocation& allocation);

// Throws Unsupported, naming the op and its source line.
[[noreturn]] void refuse(const ir::Operation& op, const std::string& reason);

}  // namespace plsim::sim
