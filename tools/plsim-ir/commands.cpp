#include "tools/plsim-ir/commands.h"

#include <ostream>
#include <set>

#include "ir/parser.h"
#include "ir/printer.h"
#include "sim/launch/compile.h"
#include "sim/machine.h"
#include "sim/report/render.h"
#include "tools/plsim-ir/arguments.h"
#include "tools/plsim-ir/check.h"
#include "tools/plsim-ir/files.h"
#include "tools/plsim-ir/npy.h"

namespace plsim::tools {
namespace {

using sim::counted;
using sim::Outcome;

template <class Command>
Outcome reporting_errors(std::ostream& err, Command command) {
  try {
    return command();
  } catch (const std::filesystem::filesystem_error& error) {
    err << "plsim-ir: " << sim::printable(error.what()) << '\n';
    return Outcome::kBadInput;
  } catch (const std::exception&) {
    const auto [outcome, reason] = sim::Refusal::of_current_exception("this kernel");
    err << "plsim-ir: " << (outcome == Outcome::kUnsupported ? "unsupported: " : "")
        << sim::printable(reason) << '\n';
    return outcome;
  }
}

// Gives `read` the text of an IR file, and puts the file's name before its errors.
template <class Read>
auto read_ir(const std::string& path, Read read) {
  const std::string text = read_file(path, ir::kMaxTextBytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw BadInput(path + ": it is UTF-16; save it as UTF-8");
  if (text.starts_with("ML\xEFR"))
    throw BadInput(path + ": it is MLIR bytecode; plsim reads MLIR's generic text form");
  try {
    return read(std::string_view(text));
  } catch (const ir::IrError& error) {
    throw BadInput(path + ":" + error.what());
  } catch (const BadInput& error) {
    throw BadInput(path + ": " + error.what());
  }
}

// The arrays of all devices, each with the devices along its first axis.
class Arrays {
 public:
  Arrays(const sim::Signature& signature, const Arguments& arguments)
      : signature_(signature), output_paths_(arguments.outputs) {
    check_count(signature.inputs, arguments.inputs, "input");
    if (!output_paths_.empty()) check_count(signature.outputs, output_paths_, "output");
    std::set<std::filesystem::path> seen;
    for (const std::string& path : output_paths_) {
      const bool is_new = seen.insert(weakly_canonical(std::filesystem::absolute(path))).second;
      if (!is_new && !std::filesystem::is_character_file(path))
        throw BadInput(path + " is given for two outputs");
    }
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      constexpr size_t kRoomForHeader = 1 << 20;
      const size_t bytes = sim::passed_bytes(signature.inputs[i]) * signature.devices;
      const std::string file = read_file(arguments.inputs[i], bytes + kRoomForHeader);
      try {
        inputs_.push_back(
            decode_npy(file, signature.inputs[i].element, shape(signature.inputs[i])));
      } catch (const BadInput& error) {
        throw BadInput(arguments.inputs[i] + " (input " + std::to_string(i) + "): " + error.what());
      }
    }
    for (const ir::Type& type : signature.outputs)
      outputs_.emplace_back(sim::passed_bytes(type) * signature.devices, '\0');
  }

  std::vector<sim::Call> calls() {
    std::vector<sim::Call> calls;
    for (int device = 0; device < signature_.devices; ++device) {
      const auto part = [&](std::string& array) {
        const size_t size = array.size() / signature_.devices;
        return std::as_writable_bytes(std::span(array.data() + device * size, size));
      };
      sim::Call& call = calls.emplace_back(sim::Call{.device = device});
      for (std::string& array : inputs_) call.inputs.emplace_back(part(array));
      for (std::string& array : outputs_) call.outputs.push_back(part(array));
    }
    return calls;
  }

  void save_outputs() const {
    std::vector<FileContent> files;
    for (size_t i = 0; i < output_paths_.size(); ++i) {
      const ir::Type& type = signature_.outputs[i];
      files.push_back({output_paths_[i], encode_npy(outputs_[i], type.element, shape(type))});
    }
    write_files(files);
  }

 private:
  ir::Shape shape(const ir::Type& type) const {
    ir::Shape shape = type.shape;
    if (signature_.devices > 1) shape.insert(shape.begin(), signature_.devices);
    return shape;
  }

  void check_count(const std::vector<ir::Type>& types, const std::vector<std::string>& paths,
                   const std::string& role) const {
    if (types.size() == paths.size()) return;
    std::string message = "the kernel has " + counted(types.size(), role) + ", and --" + role +
                          " names " + counted(paths.size(), "file");
    for (const ir::Type& type : types)
      message += "\n  " + describe_array(type.element, shape(type));
    throw BadInput(message);
  }

  const sim::Signature& signature_;
  const std::vector<std::string>& output_paths_;
  std::vector<std::string> inputs_, outputs_;
};

sim::Totals totals_of(const sim::LaunchRecord& launch, const sim::Options& options) {
  using enum sim::Totals::Search;
  const int64_t errors = std::ranges::count_if(launch.findings, &sim::Finding::is_error);
  const bool searches = options.schedules == sim::Options::kAllSchedules;
  return {.errors = errors,
          .warnings = std::ssize(launch.findings) - errors,
          .schedules = launch.schedules,
          .is_checked = options.check,
          .search = !searches           ? kNone
                    : launch.exhaustive ? kFinished
                                        : kUnfinished,
          .fidelity = name(launch.label())};
}

Outcome simulate(const Arguments& arguments, sim::Machine& machine, std::ostream& printed,
                 std::ostream& err) {
  const semantics::Chip& chip = machine.chip();
  const auto program =
      read_ir(arguments.kernel, [&](std::string_view text) { return sim::compile(chip, text); });
  Arrays arrays(program->signature, arguments);
  machine.run(*program, "", arrays.calls());

  const sim::LaunchRecord& launch = *machine.log.records().front();
  (chip.prints_to_stderr() ? err : printed) << launch.printed << std::flush;
  for (const sim::Finding& finding : launch.findings) err << render(finding) << '\n';
  const std::optional<sim::Refusal> refusal = machine.refusal();
  const bool replay_is_unused = arguments.options.replay && !launch.replayed;
  if (refusal && (launch.outcome() != Outcome::kBug || replay_is_unused)) refusal->raise();
  if (!launch.failed()) arrays.save_outputs();
  err << "plsim-ir: `" << sim::printable(launch.name) << "` on " << chip.name << ": "
      << render(totals_of(launch, arguments.options)) << '\n';
  return launch.outcome();
}

Outcome run(const Arguments& arguments, std::ostream& out, std::ostream& err) {
  sim::Options options = arguments.options;
  options.echo = false;
  sim::Machine machine(semantics::chip_named(arguments.chip), options);
  const bool json_is_output = arguments.json == "-";
  const Outcome code = reporting_errors(
      err, [&] { return simulate(arguments, machine, json_is_output ? err : out, err); });
  if (arguments.json.empty()) return code;
  const FileContent report{
      arguments.json,
      sim::report_json(machine.chip().name, static_cast<int>(code), machine.log.records())};
  if (json_is_output) {
    out << report.bytes;
  } else {
    write_files({&report, 1});
  }
  return code;
}

Outcome lint(const Arguments& arguments, std::ostream& out) {
  const semantics::Chip& chip = semantics::chip_named(arguments.chip);
  const auto program =
      read_ir(arguments.kernel, [&](std::string_view text) { return sim::compile(chip, text); });
  const sim::Findings findings(program->name, {});
  for (const auto& refusal : program->refusals)
    out << std::visit([&](const auto& facts) { return render(findings.judge(facts)); }, refusal);
  return program->refusals.empty() ? Outcome::kClean : Outcome::kBug;
}

}  // namespace

int run_command(std::vector<std::string> words, std::ostream& out, std::ostream& err) {
  const Outcome outcome = reporting_errors(err, [&] {
    using Command = Arguments::Command;
    const Arguments arguments = parse_arguments(std::move(words));
    if (arguments.command == Command::kHelp) out << kUsage;
    if (arguments.command == Command::kVersion) out << "plsim-ir " PLSIM_VERSION "\n";
    if (arguments.command == Command::kPrint)
      out << ir::print(*read_ir(arguments.kernel, [](auto text) { return ir::parse(text); }));
    Outcome code = arguments.command == Command::kRun ? run(arguments, out, err) : Outcome::kClean;
    if (arguments.command == Command::kLint) code = lint(arguments, out);
    if (arguments.command == Command::kCheck)
      code = static_cast<Outcome>(check_goldens(arguments, out, err));
    if (!out.flush()) throw BadInput("cannot write to standard output");
    return code;
  });
  return static_cast<int>(outcome);
}

}  // namespace plsim::tools
