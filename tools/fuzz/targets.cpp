#include "tools/fuzz/targets.h"

#include <future>
#include <random>

#include "golden/report.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "sim/launch/compile.h"
#include "sim/machine.h"
#include "sim/report/render.h"

namespace plsim::fuzz {
namespace {

// A valid kernel may ask for any time and memory, which libFuzzer would take for a failure.
constexpr int64_t kMostBytes = 4 << 20;
constexpr std::chrono::milliseconds kPatience(300);

template <class Work>
bool unless_refused(Work work) {
  try {
    return work();
  } catch (const BadInput&) {
    return false;
  } catch (const Unsupported&) {
    return false;
  }
}

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

bool is_small(const sim::Program& program) {
  double bytes = 0;
  for (const auto* types : {&program.signature.inputs, &program.signature.outputs}) {
    for (const ir::Type& type : *types) bytes += static_cast<double>(sim::passed_bytes(type));
  }
  return bytes * program.signature.devices <= kMostBytes;
}

bool run_briefly(const sim::Program& program, const semantics::Chip& chip,
                 std::chrono::milliseconds patience) {
  std::vector<std::vector<std::byte>> arrays;
  std::minstd_rand random(program.hash);
  // Small words make valid indices; other bits make special values.
  const bool is_tame = random() % 4 != 0;
  const auto array = [&](const ir::Type& type) -> std::span<std::byte> {
    std::vector<std::byte>& bytes = arrays.emplace_back(sim::passed_bytes(type));
    const int mask = is_tame ? 1 : (1 << std::min(8, ir::bit_width(type.element))) - 1;
    for (size_t i = 0; i < bytes.size(); i += is_tame ? 4 : 1)
      bytes[i] = static_cast<std::byte>(random() & mask);
    return bytes;
  };
  std::vector<sim::Call> calls;
  for (int device = 0; device < program.signature.devices; ++device) {
    sim::Call& call = calls.emplace_back(sim::Call{.device = device});
    for (const ir::Type& type : program.signature.inputs) call.inputs.emplace_back(array(type));
    for (const ir::Type& type : program.signature.outputs) call.outputs.push_back(array(type));
  }

  sim::Machine machine(chip, {.seed = random(),
                              .schedules = random() % 4 == 0 ? 2 : 1,
                              .max_steps = 100,
                              .max_bytes = kMostBytes,
                              .echo = false});
  auto running = std::async(std::launch::async, [&] { machine.run(program, "", calls); });
  if (running.wait_for(patience) == std::future_status::timeout) machine.cancel();
  running.get();
  for (const sim::LaunchRecord* launch : machine.log.records()) {
    for (const sim::Finding& finding : launch->findings) render(finding);
  }
  const std::optional<sim::Refusal> refusal = machine.refusal();
  if (refusal) require(refusal->outcome != sim::Outcome::kInternalError, refusal->reason);
  return !refusal;
}

}  // namespace

bool parser(std::string_view text) {
  std::string printed;
  if (!unless_refused([&] { return !(printed = ir::print(*ir::parse(text))).empty(); }))
    return false;
  require(ir::print(*ir::parse(printed)) == printed, "printing does not round-trip");
  return true;
}

bool interpreter(std::string_view text) { return interpret(text, kPatience); }

bool interpret(std::string_view text, std::chrono::milliseconds patience) {
  constexpr const char* kTpus[] = {"tpu-v5e", "tpu-v5p", "tpu-v6e"};
  const bool is_gpu = text.find("#plsim.memory_space") != std::string_view::npos;
  const auto& chip = semantics::chip_named(is_gpu ? "h100" : kTpus[text.size() % std::size(kTpus)]);
  return unless_refused([&] {
    const auto program = sim::compile(chip, text);
    return is_small(*program) && run_briefly(*program, chip, patience);
  });
}

bool golden(std::string_view content) {
  return unless_refused([&] {
    // With a fidelity and no sources, a comparison neither runs the kernel nor opens other files.
    golden::Golden expected = golden::parse(content);
    expected.fidelity = expected.fidelity.value_or(semantics::Label::kBounded);
    expected.sources.clear();
    golden::Golden actual = expected;
    for (golden::Array& array : actual.outputs)
      std::reverse(array.bytes.begin(), array.bytes.end());
    const golden::Input first{"expected", [&] { return expected; }};
    return !to_json(golden::compare(first, {"actual", [&] { return actual; }}, {})).empty();
  });
}

bool schedule(std::string_view text) {
  sim::Schedule parsed;
  if (!unless_refused(
          [&] { return (parsed = sim::Schedule::parse(text)).make_scheduler() != nullptr; }))
    return false;
  const std::string printed = parsed.to_string();
  require(sim::Schedule::parse(printed).to_string() == printed, "a schedule does not round-trip");
  return true;
}

}  // namespace plsim::fuzz
