#include "tools/plsim-ir/check.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ostream>

#include "golden/report.h"
#include "tools/plsim-ir/files.h"

namespace plsim::tools {

int check_goldens(const Arguments& arguments, std::ostream& out, std::ostream& err) {
  if (boost::iends_with(arguments.json, ".safetensors"))
    throw BadInput("--json takes a file to write or -, and would overwrite " + arguments.json);
  golden::Rules rules = arguments.rules;
  rules.warn = arguments.options.warn;
  if (!arguments.chip.empty()) rules.chip = semantics::chip_named(arguments.chip).name;
  std::vector<std::filesystem::path> files;
  for (const std::string& path : arguments.goldens) {
    const std::vector<std::filesystem::path> found = golden::files_in(path);
    files.insert(files.end(), found.begin(), found.end());
  }

  const bool json_is_output = arguments.json == "-";
  std::vector<golden::Outcome> outcomes;
  std::vector<std::string> verdicts;
  for (const std::filesystem::path& file : files) {
    const golden::Verdict verdict = golden::check(golden::Input::file(file), rules);
    (json_is_output ? err : out) << render(verdict) << '\n' << std::flush;
    verdicts.push_back(to_json(verdict));
    outcomes.push_back(verdict.outcome);
  }
  err << "plsim-ir: " << golden::summary(outcomes) << '\n';

  const int code = golden::exit_code(outcomes);
  const FileContent report{arguments.json, golden::report_json(code, verdicts)};
  if (json_is_output) {
    out << report.bytes;
  } else if (!arguments.json.empty()) {
    write_files({&report, 1});
  }
  return code;
}

}  // namespace plsim::tools
