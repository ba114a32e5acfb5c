#include "tools/plsim-ir/arguments.h"

#include <getopt.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>

#include "ir/errors.h"

namespace plsim::tools {

const std::string_view kUsage =
    R"(usage: plsim-ir run --chip CHIP KERNEL.mlir [--input A.npy ...] [--output B.npy ...]
       plsim-ir lint --chip CHIP KERNEL.mlir
       plsim-ir print KERNEL.mlir
       plsim-ir check DIR_OR_FILE ...

run     simulates a kernel; `plsim run --dump-ir DIR` writes such files
lint    says what the TPU compiler is known to refuse in a kernel, without running it
print   parses and verifies a kernel, and prints it
check   simulates the launches of golden files again, and compares their outputs

  --chip CHIP        such as tpu-v5e or h100
  --input FILE ...   one for each input; a kernel for N devices takes a leading axis of N
  --output FILE ...  one for each output, or none to only check the kernel
  --seed N           fixes every choice that the hardware leaves open (default 0)
  --schedules N|all  how many schedules to try (default 1)
  --policy NAME      of the first schedule: random, priority, earliest, latest or lockstep
  --max-steps N      of one loop, before it counts as endless (default 100000000)
  --replay SCHEDULE  runs the schedule that a finding names
  --warn RULE        makes KIND, KIND:kernel=PATTERN or KIND:file=PATTERN a warning; repeatable
  --strict           follows the PTX that JAX emits, and assumes no order of DMAs
  --no-check         reports only deadlocks, failed assertions and out-of-bounds accesses
  --json FILE|-      writes the launch and its findings as JSON
  --version

check takes its settings from each file. It takes --chip, --warn, --json, and these:
  --rtol R, --atol A, --ulp N  replace the tolerance, where the claim is not bit for bit
  --allow-changed-kernel       judges by the results alone

exit codes: 0 clean, 1 the kernel has a bug or results differ, 2 bad input, 3 plsim cannot simulate it,
4 a fault of plsim's
)";

namespace {

// Only -h is a short option; the other letters just tell the long ones apart.
constexpr option kOptions[] = {{"chip", required_argument, nullptr, 'c'},
                               {"input", required_argument, nullptr, 'i'},
                               {"output", required_argument, nullptr, 'o'},
                               {"seed", required_argument, nullptr, 's'},
                               {"schedules", required_argument, nullptr, 'n'},
                               {"policy", required_argument, nullptr, 'p'},
                               {"max-steps", required_argument, nullptr, 'm'},
                               {"replay", required_argument, nullptr, 'r'},
                               {"warn", required_argument, nullptr, 'w'},
                               {"strict", no_argument, nullptr, 'S'},
                               {"no-check", no_argument, nullptr, 'C'},
                               {"json", required_argument, nullptr, 'j'},
                               {"rtol", required_argument, nullptr, 'R'},
                               {"atol", required_argument, nullptr, 'A'},
                               {"ulp", required_argument, nullptr, 'U'},
                               {"allow-changed-kernel", no_argument, nullptr, 'K'},
                               {"version", no_argument, nullptr, 'V'},
                               {"help", no_argument, nullptr, 'h'},
                               {}};
constexpr int kOperand = 1;
constexpr std::string_view kOnlyForRun = "iosnpmrSC", kOnlyForCheck = "RAUK";

int64_t whole_number(const std::string& text, int64_t lowest, const std::string& demand) {
  int64_t number = 0;
  const std::string digits = boost::trim_copy(text);
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error == std::errc() && stop == end && number >= lowest) return number;
  throw BadInput(demand + " a whole number from " + std::to_string(lowest) + " on, not '" + text +
                 "'");
}

void set_option(sim::Options& options, int code, const std::string& value) {
  if (code == 's') options.seed = whole_number(value, 0, "--seed must be");
  if (code == 'n') {
    options.schedules = boost::iequals(boost::trim_copy(value), "all")
                            ? sim::Options::kAllSchedules
                            : whole_number(value, 1, "--schedules must be \"all\" or");
  }
  if (code == 'p') options.policy = sim::policy_named(value);
  if (code == 'm') options.max_steps = whole_number(value, 1, "--max-steps must be");
  if (code == 'r') options.replay = sim::Schedule::parse(value);
  if (code == 'w') options.warn.push_back(sim::WarnRule::parse(value));
  if (code == 'S') options.strict = true;
  if (code == 'C') options.check = false;
}

void set_rule(golden::Rules& rules, int code, const std::string& value) {
  if (code == 'K') rules.allow_changed_kernel = true;
  if (code != 'R' && code != 'A' && code != 'U') return;
  char* end = nullptr;
  const double number = std::strtod(value.c_str(), &end);
  if (value.empty() || *end != '\0' || !std::isfinite(number) || number < 0)
    throw BadInput("a tolerance must be a finite number from 0 on, not '" + value + "'");
  golden::Tolerance tolerance = rules.tolerance.value_or(golden::Tolerance{});
  (code == 'R' ? tolerance.rtol : code == 'A' ? tolerance.atol : tolerance.ulps) = number;
  rules.tolerance = tolerance;
}

void refuse_options(std::string_view given, std::string_view refused, const std::string& command) {
  for (const option& each : kOptions) {
    const char code = static_cast<char>(each.val);
    if (given.find(code) != given.npos && refused.find(code) != refused.npos)
      throw BadInput(command + " does not take --" + each.name);
  }
}

void set_command(Arguments& arguments, const std::vector<std::string>& operands) {
  if (!operands.empty() && operands[0] == "check") {
    if (operands.size() < 2) throw BadInput("check needs golden files or folders");
    arguments.command = Arguments::Command::kCheck;
    arguments.goldens.assign(operands.begin() + 1, operands.end());
    return;
  }
  if (operands.empty() || (operands[0] != "run" && operands[0] != "lint" && operands[0] != "print"))
    throw BadInput("expected the command run, lint, print or check; see plsim-ir --help");
  if (operands.size() < 2) throw BadInput("expected a kernel file; see plsim-ir --help");
  if (operands.size() > 2)
    throw BadInput("expected one kernel file, not both " + operands[1] + " and " + operands[2]);
  using enum Arguments::Command;
  arguments.command = operands[0] == "run" ? kRun : operands[0] == "lint" ? kLint : kPrint;
  arguments.kernel = operands[1];
  if (arguments.command != kPrint && arguments.chip.empty())
    throw BadInput(operands[0] + " needs --chip");
}

}  // namespace

Arguments parse_arguments(std::vector<std::string> words) {
  words.insert(words.begin(), "plsim-ir");
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (std::string& word : words) argv.push_back(word.data());

  Arguments arguments;
  std::vector<std::string> operands;
  std::vector<std::string>* files = nullptr;  // the list that further .npy files join
  std::string given;                          // the codes of the options
  optind = 0;
  for (int code = 0, at = 1; (code = getopt_long(static_cast<int>(argv.size()), argv.data(), "-:h",
                                                 kOptions, nullptr)) != -1;
       at = optind) {
    if (code == '?') throw BadInput("unknown option " + words[at] + "; see plsim-ir --help");
    if (code == ':') throw BadInput(words[at] + " needs a value");
    if (code == 'h') return {.command = Arguments::Command::kHelp};
    if (code == 'V') return {.command = Arguments::Command::kVersion};
    const std::string value = optarg ? optarg : "";
    if (code != kOperand || !boost::iends_with(value, ".npy")) files = nullptr;
    if (code == 'i') files = &arguments.inputs;
    if (code == 'o') files = &arguments.outputs;
    if (files || code == kOperand) (files ? *files : operands).push_back(value);
    if (code == 'c') arguments.chip = value;
    if (code == 'j') arguments.json = value;
    set_option(arguments.options, code, value);
    set_rule(arguments.rules, code, value);
    given += static_cast<char>(code);
  }
  operands.insert(operands.end(), words.begin() + optind, words.end());  // those after --
  set_command(arguments, operands);
  refuse_options(given, operands[0] == "check" ? kOnlyForRun : kOnlyForCheck, operands[0]);
  return arguments;
}

}  // namespace plsim::tools
