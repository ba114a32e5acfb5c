#pragma once

#include <span>
#include <vector>

#include "sim/exec/run.h"
#include "sim/memory/element_set.h"

// How the caller's arrays become the buffers of a run, and back.
namespace plsim::sim {

// One device's arrays for one launch, dense and row-major, as passed_bytes describes them. No
// pointer is kept once the launch has ended. An aliased output may be its input's memory.
struct Call {
  int device = 0;
  std::vector<std::span<const std::byte>> inputs;
  std::vector<std::span<std::byte>> outputs;
  bool is_packed = false;            // elements of 2 or 4 bits share bytes, as in XLA
  std::optional<int64_t> execution;  // of the traced program that it is a part of
};

// Throws BadInput unless `call` has the arrays of the program's signature.
void check_call(const Program& program, const Call& call);

// Moves out of `state` what the launch can reach, so that copying it costs only that.
DeviceState lend_state(DeviceState& state, const Program& program, const Call& call);
void return_state(DeviceState& state, DeviceState lent);

// Which of the caller's arrays a run may write as it goes.
enum class InPlace : uint8_t { kAllOutputs, kUnaliasedOutputs, kNothing };

// Adds a device to `run`, with buffers that stand for the arrays of `call`.
void attach_device(Run& run, const Call& call, DeviceState& state, InPlace in_place);

// What a run has left on one device.
class Outputs {
 public:
  // Takes the device's buffers, and puts the counts of its semaphores into its state.
  Outputs(const Program& program, Device& device, const Call& call);

  const Buffer& buffer(size_t output) const { return *buffers_[program_.outputs()[output]->index]; }
  // Where the two differ, if anywhere.
  std::optional<ElementSet> differences(size_t output, const Outputs& other) const;
  // Completes the outputs of the call.
  void deliver() const;

 private:
  const Program& program_;
  const Call& call_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::vector<std::vector<int32_t>> semaphore_words_;  // by output
};

}  // namespace plsim::sim
