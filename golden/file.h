#pragma once

#include <filesystem>
#include <optional>

#include "golden/array.h"
#include "semantics/fidelity.h"
#include "sim/exec/options.h"

// Reads golden files. docs/golden-files.md defines the format, and Python writes it.
namespace plsim::golden {

inline constexpr int64_t kFormatVersion = 1;

enum class Producer : uint8_t { kPlsim, kHardware, kInterpreter };

std::string_view name(Producer producer);

// A Python function that is part of the kernel, as it read when the launch was recorded.
struct Source {
  std::string file;
  int64_t line = 0;
  std::string text;
};

struct Golden {
  std::string manifest;  // the JSON that the fields below come from
  std::string kernel;
  std::string ir;
  std::string chip;
  std::vector<int> devices;  // their indices in the mesh
  std::vector<Array> inputs, outputs;
  Producer producer = Producer::kPlsim;
  sim::Options options;
  std::string outer_math;  // the setting, or empty if it was neither "chip" nor "cpu"
  std::optional<semantics::Label> fidelity;
  std::string jax_version;
  std::vector<Source> sources;
};

// These throw BadInput, which says what is wrong and leaves naming the file to the caller.
Golden read(const std::filesystem::path& path);
Golden parse(std::string_view content);

// The *.safetensors files in a folder and below it, sorted; anything else stands for itself.
// Throws BadInput for a folder that has none.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& path);

}  // namespace plsim::golden
