#include "xla_handler.h"

#include <list>

#include "sim/launch/compile.h"
#include "xla/ffi/api/ffi.h"

namespace plsim::python {
namespace {

namespace ffi = xla::ffi;

constexpr size_t kMaxCachedPrograms = 256;

struct Registry {
  std::mutex mutex;
  std::shared_ptr<sim::Machine> machine;
  std::atomic<bool> all_may_fail = false;
  std::list<std::pair<std::string, std::shared_ptr<const sim::Program>>> programs;  // newest first
};

// Never destroyed, since XLA's threads may outlive static destructors.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::span<std::byte> bytes_of(const ffi::AnyBuffer& buffer) {
  using enum ffi::DataType;
  const ffi::DataType type = buffer.element_type();
  // The FFI counts a byte for each of these, though XLA packs them.
  const size_t per_byte = type == S2 || type == U2                       ? 4
                          : type == S4 || type == U4 || type == F4E2M1FN ? 2
                                                                         : 1;
  return {static_cast<std::byte*>(buffer.untyped_data()),
          (buffer.size_bytes() + per_byte - 1) / per_byte};
}

ffi::Error run_launch(ffi::RunId run, ffi::Token /*token*/, ffi::BufferR0<ffi::S32> device,
                      ffi::RemainingArgs inputs, ffi::Result<ffi::Token> /*token*/,
                      ffi::RemainingRets outputs, std::string_view chip, std::string_view digest,
                      std::string_view text, bool may_fail) {
  const std::shared_ptr<sim::Machine> machine = current_machine();
  if (!machine || machine->chip().name != chip) {
    return {ffi::ErrorCode::kFailedPrecondition,
            "this function was compiled inside plsim.simulate(\"" + std::string(chip) +
                "\"), and runs only inside such a block"};
  }
  sim::Call call{.device = *device.typed_data(), .is_packed = true, .execution = run.run_id};
  for (size_t i = 0; i < inputs.size(); ++i)
    call.inputs.emplace_back(bytes_of(*inputs.get<ffi::AnyBuffer>(i)));
  for (size_t i = 0; i < outputs.size(); ++i)
    call.outputs.push_back(bytes_of(**outputs.get<ffi::AnyBuffer>(i)));
  try {
    const std::string key(digest);
    const bool succeeded =
        machine->join(*compiled(machine->chip(), key, text), key, run.run_id, std::move(call));
    if (succeeded || !(may_fail || registry().all_may_fail)) return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
  return {ffi::ErrorCode::kAborted,
          "plsim stopped a kernel, and raises the reason when the simulate block ends:\n" +
              machine->last_failure()};
}

ffi::Error run_command(ffi::RunId run, ffi::Token /*token*/, ffi::BufferR0<ffi::S32> device,
                       ffi::BufferR1<ffi::S64> indices, ffi::Buffer<ffi::U16> mask_in,
                       ffi::Result<ffi::Token> /*token*/, ffi::ResultBuffer<ffi::U16> mask_out,
                       std::string_view verb, ffi::Span<const int64_t> numbers,
                       std::string_view file, ffi::Span<const int64_t> span) {
  const std::shared_ptr<sim::Machine> machine = current_machine();
  if (!machine) {
    return {ffi::ErrorCode::kFailedPrecondition,
            "this function was compiled inside plsim.simulate, and runs only inside such a block"};
  }
  const auto at = [&](size_t i) { return i < span.size() ? static_cast<int>(span[i]) : 0; };
  try {
    machine->obey(run.run_id, *device.typed_data(),
                  {verb,
                   {numbers.begin(), numbers.size()},
                   {std::string(file), at(0), at(1), at(2), at(3)},
                   {indices.typed_data(), indices.typed_data() + indices.element_count()},
                   {mask_in.typed_data(), mask_in.element_count()},
                   {mask_out->typed_data(), mask_out->element_count()}});
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER(kCommand, run_command,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::RunId>()
                           .Arg<ffi::Token>()
                           .Arg<ffi::BufferR0<ffi::S32>>()
                           .Arg<ffi::BufferR1<ffi::S64>>()
                           .Arg<ffi::Buffer<ffi::U16>>()
                           .Ret<ffi::Token>()
                           .Ret<ffi::Buffer<ffi::U16>>()
                           .Attr<std::string_view>("verb")
                           .Attr<ffi::Span<const int64_t>>("numbers")
                           .Attr<std::string_view>("file")
                           .Attr<ffi::Span<const int64_t>>("span"));

XLA_FFI_DEFINE_HANDLER(kLaunch, run_launch,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::RunId>()
                           .Arg<ffi::Token>()
                           .Arg<ffi::BufferR0<ffi::S32>>()
                           .RemainingArgs()
                           .Ret<ffi::Token>()
                           .RemainingRets()
                           .Attr<std::string_view>("chip")
                           .Attr<std::string_view>("digest")
                           .Attr<std::string_view>("ir")
                           .Attr<bool>("may_fail"));

}  // namespace

std::shared_ptr<sim::Machine> current_machine() {
  const std::lock_guard lock(registry().mutex);
  return registry().machine;
}

void set_machine(std::shared_ptr<sim::Machine> machine) {
  const std::lock_guard lock(registry().mutex);
  registry().machine = std::move(machine);
  registry().all_may_fail = false;
}

void let_launches_fail(const sim::Machine& machine) {
  const std::lock_guard lock(registry().mutex);
  if (registry().machine.get() == &machine) registry().all_may_fail = true;
}

std::shared_ptr<const sim::Program> compiled(const semantics::Chip& chip, const std::string& digest,
                                             std::string_view text) {
  const std::lock_guard lock(registry().mutex);
  auto& programs = registry().programs;
  const auto known = std::find_if(programs.begin(), programs.end(),
                                  [&](const auto& entry) { return entry.first == digest; });
  if (known != programs.end()) {
    programs.splice(programs.begin(), programs, known);
  } else {
    programs.emplace_front(digest, sim::compile(chip, text));
    if (programs.size() > kMaxCachedPrograms) programs.pop_back();
  }
  return programs.front().second;
}

void substitute(const semantics::Chip& chip, const std::string& digest, std::string_view text) {
  std::shared_ptr<const sim::Program> program = sim::compile(chip, text);
  const std::lock_guard lock(registry().mutex);
  registry().programs.remove_if([&](const auto& entry) { return entry.first == digest; });
  registry().programs.emplace_front(digest, std::move(program));
}

void* launch_handler() { return reinterpret_cast<void*>(kLaunch); }
void* command_handler() { return reinterpret_cast<void*>(kCommand); }

}  // namespace plsim::python
