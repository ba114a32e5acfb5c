#include "golden/verdict.h"

#include <fmt/ranges.h>

#include <set>

#include "golden/kernel_facts.h"
#include "golden/rerun.h"
#include "sim/launch/compile.h"

namespace plsim::golden {
namespace {

using semantics::Label;

// Above the worst published error of a TPU's f32 functions, which is 4034 ulp.
constexpr double kDefaultRtol = 0x1p-10;
// JAX's interpreters do not round the factors of a product to bf16 or tf32, as the chips do.
constexpr double kInterpretedMatmulRtol = 0x1p-6;

// What may be asked of the outputs of two runs.
struct Claim {
  enum class Kind : uint8_t { kEveryBit, kAllButNanBits, kTolerance };

  Kind kind;
  std::string reason;
  double least_rtol = kDefaultRtol;
};

struct Pairing {
  Producer expected, actual;
  Label fidelity;
  bool is_repeat;  // the same chip and schedule
  bool has_other_kernel = false;
  bool has_other_inputs = false;
};

Claim claim_for(const Pairing& pair, std::string_view ir, const Rules& rules) {
  using Kind = Claim::Kind;
  const bool is_exact = pair.fidelity <= Label::kRecorded;
  if ((pair.expected == Producer::kInterpreter) != (pair.actual == Producer::kInterpreter)) {
    const Arithmetic arithmetic = arithmetic_of(ir);
    if (arithmetic != Arithmetic::kNoFloats) {
      return {Kind::kTolerance, "JAX's interpreter has the CPU's float arithmetic",
              arithmetic == Arithmetic::kFloatMatmul ? kInterpretedMatmulRtol : kDefaultRtol};
    }
  }
  if (pair.has_other_inputs) return {Kind::kTolerance, "the inputs differ a little"};
  if (pair.has_other_kernel && rules.tolerance) return {Kind::kTolerance, "the kernel has changed"};
  if (pair.expected == Producer::kPlsim && pair.actual == Producer::kPlsim && pair.is_repeat &&
      (is_exact || (!rules.tolerance && !(pair.has_other_kernel && rules.allow_changed_kernel)))) {
    return {Kind::kEveryBit, "plsim made both"};
  }
  return {is_exact ? Kind::kAllButNanBits : Kind::kTolerance,
          fmt::format("the fidelity is {}", name(pair.fidelity))};
}

bool have_same_types(const std::vector<Array>& first, const std::vector<Array>& second) {
  return std::equal(
      first.begin(), first.end(), second.begin(), second.end(),
      [](const Array& a, const Array& b) { return a.type == b.type && a.shape == b.shape; });
}

std::string signature_of(const Golden& golden) {
  const auto list = [](const std::vector<Array>& arrays) {
    std::string text;
    for (const Array& array : arrays) text += (text.empty() ? "" : ", ") + array.describe();
    return text;
  };
  return fmt::format("({}) -> ({}) on device {}", list(golden.inputs), list(golden.outputs),
                     fmt::join(golden.devices, ", "));
}

// A chip that plsim does not know keeps the name that it has in the file.
std::string usual_name(const std::string& chip) {
  try {
    return std::string(semantics::chip_named(chip).name);
  } catch (const BadInput&) {
    return chip;
  }
}

class Judge {
 public:
  Judge(const Rules& rules, Verdict& verdict) : rules_(rules), verdict_(verdict) {}

  void check(const Golden& golden) {
    introduce(golden, Producer::kPlsim);
    const std::optional<std::vector<Array>> outputs = simulate(golden);
    if (!outputs) return;
    const Pairing pairing{golden.producer, Producer::kPlsim, verdict_.fidelity.value_or(Label{}),
                          verdict_.chip == usual_name(golden.chip)};
    compare_outputs(golden, *outputs, pairing);
    check_sources(golden.sources);
  }

  void compare(const Golden& expected, const Golden& actual) {
    introduce(expected, actual.producer);
    if (expected.devices != actual.devices || !have_same_types(expected.inputs, actual.inputs) ||
        !have_same_types(expected.outputs, actual.outputs)) {
      return conclude(Outcome::kDiffers, fmt::format("expected {}, got {}", signature_of(expected),
                                                     signature_of(actual)));
    }
    if (expected.fidelity || actual.fidelity) {
      verdict_.fidelity = std::max(expected.fidelity, actual.fidelity);
    } else if (!simulate(expected)) {
      return;
    }
    const bool is_same_chip = usual_name(expected.chip) == usual_name(actual.chip);
    if (!is_same_chip) verdict_.notes.push_back("the second is for " + usual_name(actual.chip));
    Pairing pairing{expected.producer, actual.producer, verdict_.fidelity.value_or(Label{}),
                    is_same_chip && expected.options.seed == actual.options.seed &&
                        expected.options.policy == actual.options.policy,
                    !is_same_kernel(expected.ir, actual.ir)};
    // Between backends, what JAX computes before a launch differs as much as the launches do.
    const bool is_one_machine = is_same_chip && expected.producer == actual.producer;
    const bool is_one_backend = is_one_machine && expected.outer_math == actual.outer_math;
    compare_arrays(
        "input", expected.inputs, actual.inputs, expected.devices,
        {is_one_backend && !rules_.tolerance ? Claim::Kind::kEveryBit : Claim::Kind::kTolerance, "",
         kInterpretedMatmulRtol});
    if (verdict_.outcome == Outcome::kDiffers)
      return conclude(Outcome::kDiffers, "the launches have different inputs");
    pairing.has_other_inputs = verdict_.outcome == Outcome::kClose;
    if (pairing.has_other_inputs && is_one_machine && !is_one_backend) {
      verdict_.notes.emplace_back(
          "the two do not state the same outer_math, which can explain the inputs and can hide a "
          "small edit to them; record again to compare bit for bit");
    }
    compare_outputs(expected, actual.outputs, pairing);
    if (!pairing.has_other_kernel) return;
    if (expected.jax_version == actual.jax_version)
      return note_changed_kernel("the kernel's IR has changed");
    verdict_.notes.push_back(fmt::format("the kernel's IR differs, as it may from JAX {} to {}",
                                         expected.jax_version, actual.jax_version));
    if (verdict_.outcome == Outcome::kDiffers && !rules_.allow_changed_kernel) {
      verdict_.notes.emplace_back(
          "if the kernel was not edited, --allow-changed-kernel allows for rounding");
    }
    if (const Source* edited = first_edited(expected.sources, actual.sources)) note_edit(*edited);
  }

  void conclude(Outcome outcome, std::string reason) {
    verdict_.outcome = outcome;
    verdict_.reason = std::move(reason);
  }

 private:
  void introduce(const Golden& expected, Producer actual) {
    verdict_.kernel = expected.kernel;
    verdict_.chip = usual_name(expected.chip);
    verdict_.devices = expected.devices.size();
    verdict_.expected_by = name(expected.producer);
    verdict_.actual_by = name(actual);
  }

  std::optional<std::vector<Array>> simulate(const Golden& golden) {
    if (!rules_.chip.empty()) verdict_.chip = usual_name(rules_.chip);
    sim::Options options = golden.options;
    options.echo = false;
    options.control = rules_.control;
    options.warn.insert(options.warn.end(), rules_.warn.begin(), rules_.warn.end());
    sim::Machine machine(semantics::chip_named(verdict_.chip), options);
    std::vector<Array> outputs =
        rerun(golden, *sim::compile(machine.chip(), golden.ir), "", machine);
    machine.log.settle();
    Label weakest = Label::kExact;
    bool has_bug = false;
    for (const sim::LaunchRecord* launch : machine.log.launches()) {
      for (sim::Finding& finding : verdict_.launches.emplace_back(*launch).findings)
        locate(finding);
      has_bug |= launch->outcome() == sim::Outcome::kBug;
      weakest = std::max(weakest, launch->label());
    }
    if (has_bug) {
      conclude(Outcome::kBug, "the kernel has a bug");
      return std::nullopt;
    }
    if (const std::optional<sim::Refusal> refusal = machine.refusal()) refusal->raise();
    verdict_.fidelity = weakest;
    return outputs;
  }

  void compare_outputs(const Golden& expected, const std::vector<Array>& actual,
                       const Pairing& pairing) {
    constexpr const char* kRules[] = {"bit for bit", "bit for bit, but for the bits of a NaN",
                                      "within a tolerance"};
    const Claim claim = claim_for(pairing, expected.ir, rules_);
    verdict_.rule = fmt::format("{}, since {}", kRules[static_cast<int>(claim.kind)], claim.reason);
    compare_arrays("output", expected.outputs, actual, expected.devices, claim);
  }

  void compare_arrays(const char* role, const std::vector<Array>& expected,
                      const std::vector<Array>& actual, const std::vector<int>& devices,
                      const Claim& claim) {
    for (size_t i = 0; i < expected.size(); ++i) {
      if (expected[i].bytes == actual[i].bytes) continue;
      Strictness strictness{.any_nan = claim.kind != Claim::Kind::kEveryBit};
      if (claim.kind == Claim::Kind::kTolerance) {
        strictness.tolerance =
            rules_.tolerance ? rules_.tolerance : default_tolerance(expected[i], claim.least_rtol);
      }
      const Difference& found = verdict_.differences.emplace_back(
          difference(fmt::format("{} {}", role, i), expected[i], actual[i], devices, strictness));
      verdict_.outcome =
          std::max(verdict_.outcome, found.failing > 0 ? Outcome::kDiffers : Outcome::kClose);
    }
  }

  // So that a finding shows its lines from any folder.
  void locate(sim::Finding& finding) const {
    for (sim::Place& place : finding.places) {
      for (ir::SourceLine& line : place.lines) {
        std::error_code error;
        if (std::filesystem::is_regular_file(line.file, error)) continue;
        if (const auto file = find_source(line.file, verdict_.name)) line.file = file->string();
      }
    }
  }

  void check_sources(const std::vector<Source>& sources) {
    std::set<std::string> missing;
    for (const Source& source : sources) {
      const auto file = find_source(source.file, verdict_.name);
      if (file && !still_holds(*file, source)) return note_edit(source);
      // Python names code that has no file <like this>.
      if (!file && !source.file.starts_with('<') && missing.insert(source.file).second)
        verdict_.notes.push_back(source.file + " was not found, so an edit to it goes unnoticed");
    }
  }

  void note_edit(const Source& source) {
    note_changed_kernel(
        fmt::format("the function that was at {}:{} has changed since", source.file, source.line));
  }

  void note_changed_kernel(std::string what) {
    if (rules_.allow_changed_kernel || verdict_.outcome == Outcome::kDiffers) {
      verdict_.notes.push_back(std::move(what));
    } else {
      conclude(Outcome::kChangedKernel, std::move(what));
    }
  }

  const Rules& rules_;
  Verdict& verdict_;
};

template <class Work>
Verdict judged(const std::string& name, const Rules& rules, Work work) {
  Verdict verdict{.name = name};
  Judge judge(rules, verdict);
  try {
    work(judge);
  } catch (const ir::IrError& error) {
    judge.conclude(Outcome::kBadInput, fmt::format("in the kernel's IR, {}", error.what()));
  } catch (const std::exception&) {
    const auto [outcome, reason] = sim::Refusal::of_current_exception("this file");
    judge.conclude(outcome == sim::Outcome::kBadInput      ? Outcome::kBadInput
                   : outcome == sim::Outcome::kUnsupported ? Outcome::kUnsupported
                                                           : Outcome::kInternalError,
                   reason);
  }
  return verdict;
}

Golden read_naming_errors(const Input& input) {
  try {
    return input.read();
  } catch (const BadInput& error) {
    throw BadInput(fmt::format("{}: {}", input.name, error.what()));
  }
}

}  // namespace

Input Input::file(const std::filesystem::path& path) {
  return {path.string(), [path] { return golden::read(path); }};
}

Verdict check(const Input& input, const Rules& rules) {
  return judged(input.name, rules, [&](Judge& judge) { judge.check(input.read()); });
}

Verdict compare(const Input& expected, const Input& actual, const Rules& rules) {
  return judged(expected.name, rules, [&](Judge& judge) {
    const Golden first = expected.read();
    judge.compare(first, read_naming_errors(actual));
  });
}

}  // namespace plsim::golden
