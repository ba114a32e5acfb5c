#include "sim/exec/program.h"

#include <fmt/format.h>

#include "ir/parser.h"
#include "ir/verifier_rules.h"
#include "semantics/rearrange.h"

namespace plsim::sim {
namespace {

constexpr int64_t kMaxDevices = 1024;
constexpr int64_t kMaxGates = 65536;

const ir::Operation& find_kernel(const ir::Operation& module) {
  for (const auto& function : module.regions[0].ops) {
    if (function->find("plsim.outputs")) return *function;
  }
  throw BadInput("no function has the attribute plsim.outputs, which marks the kernel");
}

std::vector<ir::Type> array_types(const ir::Attribute& list) {
  std::vector<ir::Type> types;
  for (const ir::Attribute& item : list.items) {
    ir::require(item.type && item.type->is_memref() && !item.type->is_dynamic() &&
                    item.type->element != ir::ElementType::kBarrier,
                "plsim.inputs and plsim.outputs must list memref types of static shape");
    types.push_back(*item.type);
  }
  return types;
}

Signature read_signature(const ir::Operation& kernel) {
  Signature signature{array_types(kernel.at("plsim.inputs")),
                      array_types(kernel.at("plsim.outputs"))};
  signature.aliased_input.assign(signature.outputs.size(), -1);
  if (const ir::Attribute* aliases = kernel.find("plsim.aliases")) {
    for (const ir::Attribute& item : aliases->items) {
      const std::vector<int64_t> pair = item.as_ints();
      ir::require(pair.size() == 2 && static_cast<size_t>(pair[0]) < signature.inputs.size() &&
                      static_cast<size_t>(pair[1]) < signature.outputs.size() &&
                      signature.inputs[pair[0]] == signature.outputs[pair[1]],
                  "plsim.aliases must pair inputs with outputs of the same type");
      signature.aliased_input[pair[1]] = static_cast<int>(pair[0]);
    }
  }
  const int64_t devices = kernel.int_or("plsim.devices", 1);
  ir::require(devices >= 1 && devices <= kMaxDevices, "plsim simulates 1 to 1024 devices");
  signature.devices = static_cast<int>(devices);
  if (const ir::Attribute* entry = kernel.find("plsim.entry")) {
    if (entry->as_text() == "custom") signature.entry = Entry::kCustom;
    if (entry->as_text() == "skipped") signature.entry = Entry::kSkipped;
  }
  return signature;
}

// Stored schedules hold this, so it leaves out the ops that the front end once did not emit.
uint32_t hash_ops(const ir::Operation& module) {
  uint64_t hash = 0;
  ir::walk(module, [&](const ir::Operation& op) {
    if (op.find("plsim.unhashed")) return;
    for (char c : op.name) hash = mix(hash, static_cast<uint8_t>(c));
  });
  return static_cast<uint32_t>(hash);
}

}  // namespace

int64_t passed_bytes(const ir::Type& type) {
  return ir::is_semaphore(type.element) ? type.count() * 4 : type.bytes();
}

Program::Program(const semantics::Chip& chip, std::string_view text)
    : chip(chip),
      text(std::make_shared<const std::string>(text)),
      module(ir::parse(text)),
      kernel(find_kernel(*module)),
      name((kernel.find("plsim.name") ? kernel.at("plsim.name") : kernel.at("sym_name")).as_text()),
      hash(hash_ops(*module)),
      signature(read_signature(kernel)) {
  if (const int64_t version = kernel.int_or("plsim.ir_version", 1); version > kIrVersion) {
    throw BadInput(
        fmt::format("the IR has version {}, and this plsim reads up to {}; upgrade plsim", version,
                    kIrVersion));
  }
  const auto add = [&](const ir::Type& type, std::string name) {
    Allocation& array = allocate(std::move(name), type, Allocation::Owner::kDevice, &kernel);
    array.outlives_launch = ir::is_semaphore(type.element);
    uses_device_state |= array.outlives_launch;
    return &array;
  };
  for (const ir::Type& type : signature.inputs) {
    arrays.push_back(add(type, fmt::format("input {}", arrays.size())));
    arrays.back()->is_written = false;
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const int input = signature.aliased_input[i];
    arrays.push_back(input >= 0 ? arrays[input]
                                : add(signature.outputs[i], fmt::format("output {}", i)));
    arrays.back()->is_written = true;
  }
}

Allocation& Program::allocate(std::string name, ir::Type type, Allocation::Owner owner,
                              const ir::Operation* op) {
  if (!ir::is_number(type.element) && type.count() > kMaxGates)
    refuse(*op, "more than 65536 semaphores or barriers");
  ir::Shape padded = semantics::padded_to_tiles(type);
  Allocation& allocation = allocations.emplace_back(Allocation{
      allocations.size(), std::move(name), std::move(type), owner, op, std::move(padded)});
  allocation.part = parts.empty() ? 0 : parts.size() - 1;
  return allocation;
}

std::string_view space_name(const Program& program, const Allocation& allocation) {
  switch (allocation.type.space()) {
    case ir::MemorySpace::kMain:
      return program.chip.is_tpu() ? "hbm" : "gmem";
    case ir::MemorySpace::kVmem:
      return "vmem";
    case ir::MemorySpace::kSharedVmem:
      return "vmem_shared";
    case ir::MemorySpace::kSmem:
      return "smem";
    case ir::MemorySpace::kSemaphore:
      return "semaphore";
    case ir::MemorySpace::kRegisters:
      return "registers";
    case ir::MemorySpace::kTmem:
      return "tmem";
    case ir::MemorySpace::kOther:
      break;
  }
  return "other";
}

void refuse(const ir::Operation& op, const std::string& reason) {
  const std::vector<ir::SourceLine> lines = op.source_lines();
  const std::string where = lines.empty() ? fmt::format("line {} of the IR", op.position.line)
                                          : fmt::format("{}:{}", lines[0].file, lines[0].line);
  throw Unsupported(fmt::format("{} at {}: {}", op.name, where, reason));
}

}  // namespace plsim::sim
