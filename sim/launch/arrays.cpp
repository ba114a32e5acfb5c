#include "sim/launch/arrays.h"

#include <fmt/format.h>

#include "sim/exec/undefined_values.h"

namespace plsim::sim {
namespace {

// The handle zero stands for a semaphore that is new.
constexpr int32_t kMaxHandle = INT32_MAX;

bool is_packed(const Call& call, const ir::Type& type) {
  return call.is_packed && is_packable(type.element);
}

template <class Arrays>
void check_sizes(const Call& call, const std::vector<ir::Type>& types, const Arrays& arrays,
                 const char* role) {
  if (types.size() != arrays.size()) {
    throw BadInput(
        fmt::format("the kernel has {} {}s, and {} were given", types.size(), role, arrays.size()));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    const int64_t bytes = is_packed(call, types[i])
                              ? (types[i].count() * ir::bit_width(types[i].element) + 7) / 8
                              : passed_bytes(types[i]);
    if (bytes == std::ssize(arrays[i])) continue;
    throw BadInput(fmt::format("{} {} has {} bytes, which does not fit {}", role, i,
                               arrays[i].size(), to_string(types[i])));
  }
}

int32_t word_at(std::span<const std::byte> array, size_t index) {
  int32_t word = 0;
  std::memcpy(&word, array.data() + index * sizeof word, sizeof word);
  return word;
}

// It works in `storage`, or else on a copy of what it reaches of `input`.
void add_array(Run& run, const Call& call, const Allocation& array, const std::byte* input,
               std::optional<std::byte*> storage) {
  std::unique_ptr<Staging> staging;
  if (ir::is_number(array.type.element) && (!storage || is_packed(call, array.type))) {
    staging = std::make_unique<Staging>(array.type, input, is_packed(call, array.type));
    storage = staging->data();
  }
  const int device = static_cast<int>(run.devices.size()) - 1;
  Buffer& buffer = *(run.devices[device].buffers[array.index] =
                         run.buffers.make(array, device, -1, storage.value_or(nullptr)));
  buffer.staging = std::move(staging);
  if (!buffer.data) return;
  buffer.undefined.clear();
  if (!input) buffer.forget(kNeverWritten);
  if (input && !buffer.staging && input != buffer.data)
    std::copy_n(input, buffer.size, buffer.data);
}

}  // namespace

void check_call(const Program& program, const Call& call) {
  check_sizes(call, program.signature.inputs, call.inputs, "input");
  check_sizes(call, program.signature.outputs, call.outputs, "output");
}

DeviceState lend_state(DeviceState& state, const Program& program, const Call& call) {
  DeviceState lent{.last_handle = state.last_handle};
  state.barriers.move_all_to(lent.barriers);
  for (size_t i = 0; i < std::min(call.inputs.size(), program.signature.inputs.size()); ++i) {
    if (!ir::is_semaphore(program.signature.inputs[i].element)) continue;
    for (size_t cell = 0; cell < call.inputs[i].size() / sizeof(int32_t); ++cell)
      state.handles.move_to(lent.handles, word_at(call.inputs[i], cell));
  }
  return lent;
}

void return_state(DeviceState& state, DeviceState lent) {
  lent.barriers.move_all_to(state.barriers);
  lent.handles.move_all_to(state.handles);
  state.last_handle = lent.last_handle;
}

void attach_device(Run& run, const Call& call, DeviceState& state, InPlace in_place) {
  const Program& program = run.program;
  Device& device = run.devices.emplace_back(Device{call.device, state, run.actors.new_timeline()});
  device.buffers.resize(program.allocations.size());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const int input = program.signature.aliased_input[i];
    const bool is_in_place =
        in_place == InPlace::kAllOutputs || (in_place == InPlace::kUnaliasedOutputs && input < 0);
    add_array(run, call, *program.outputs()[i], input < 0 ? nullptr : call.inputs[input].data(),
              is_in_place ? std::optional(call.outputs[i].data()) : std::nullopt);
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Allocation& array = *program.arrays[i];
    // The caller's input must stay as it is, so it is used in place only if nothing writes it.
    auto* input = const_cast<std::byte*>(call.inputs[i].data());
    if (!device.buffers[array.index])
      add_array(run, call, array, input, array.is_written ? std::nullopt : std::optional(input));
    Buffer& buffer = *device.buffers[array.index];
    if (buffer.data && state.legacy.is_in_program())
      inherit_undefined(buffer, state.legacy.arrays[i].past);
    for (Semaphore& semaphore : buffer.semaphores) {
      // A GPU's semaphore is a count in GMEM; a TPU's lives in a memory of its own.
      const int32_t word = word_at(call.inputs[i], semaphore.cell);
      program.chip.is_tpu() ? buffer.handles.push_back(word) : semaphore.preset(word);
    }
  }
  for (const Allocation* output : program.outputs()) {
    Buffer& buffer = *device.buffers[output->index];
    if (program.chip.is_tpu()) buffer.handles.resize(buffer.semaphores.size());
    for (int32_t& handle : buffer.handles) {
      if (handle == 0) handle = state.last_handle = state.last_handle % kMaxHandle + 1;
    }
  }
}

Outputs::Outputs(const Program& program, Device& device, const Call& call)
    : program_(program),
      call_(call),
      buffers_(std::move(device.buffers)),
      semaphore_words_(call.outputs.size()) {
  for (size_t i = 0; i < program.arrays.size(); ++i) {
    const size_t input = program.arrays[i]->index;
    Buffer& buffer = *buffers_[input];
    const bool is_output = i >= call.inputs.size();
    if (is_output && buffer.data) fill_unwritten(buffer);
    for (const Semaphore& semaphore : buffer.semaphores) {
      int32_t word = static_cast<int32_t>(semaphore.level);
      if (program.chip.is_tpu()) {
        word = buffer.handles[semaphore.cell];
        if (word != 0) device.state.handles.set(word, semaphore.level);
      }
      if (is_output) semaphore_words_[i - call.inputs.size()].push_back(word);
    }
  }
}

std::optional<ElementSet> Outputs::differences(size_t output, const Outputs& other) const {
  const Buffer &own = buffer(output), &theirs = other.buffer(output);
  if (!own.data) return std::nullopt;
  IntervalMap<bool> written;
  for (const Buffer* side : {&own, &theirs}) {
    for (const Interval range :
         side->staging ? side->staging->written() : std::vector{Interval{0, own.size}})
      written.assign(range, true);
  }
  std::optional<ElementSet> elements;
  const int width = ir::storage_bytes(own.allocation.type.element);
  written.for_each({0, own.size}, [&](Interval range, bool) {
    for (const Buffer* side : {&own, &theirs}) {
      if (side->staging) side->staging->reach(range, false);
    }
    if (std::equal(own.data + range.begin, own.data + range.end, theirs.data + range.begin)) return;
    if (!elements) elements.emplace(own);
    for (int64_t at = range.begin; at < range.end; at += width) {
      if (std::memcmp(own.data + at, theirs.data + at, width) != 0) elements->add({at, at + width});
    }
  });
  return elements;
}

void Outputs::deliver() const {
  for (size_t i = 0; i < call_.outputs.size(); ++i) {
    if (buffer(i).staging) buffer(i).staging->deliver(call_.outputs[i]);
    std::ranges::copy(std::as_bytes(std::span(semaphore_words_[i])), call_.outputs[i].data());
  }
}

}  // namespace plsim::sim
