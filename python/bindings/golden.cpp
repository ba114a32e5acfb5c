#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "golden/report.h"
#include "golden/rerun.h"
#include "xla_handler.h"

namespace nb = nanobind;

namespace plsim::python {
namespace {

// A path, or a name with a file's content.
using GoldenFile = std::variant<std::tuple<std::string, nb::bytes>, std::filesystem::path>;

// The input holds on to `file`, and needs no lock on the interpreter.
golden::Input input_of(const GoldenFile& file) {
  if (const auto* path = std::get_if<std::filesystem::path>(&file))
    return golden::Input::file(*path);
  const auto& [name, bytes] = std::get<0>(file);
  const std::string_view content(bytes.c_str(), bytes.size());
  return {name, [content] { return golden::parse(content); }};
}

nb::list contents_of(const std::vector<golden::Array>& arrays) {
  nb::list contents;
  for (const golden::Array& array : arrays)
    contents.append(nb::bytes(array.bytes.data(), array.bytes.size()));
  return contents;
}

template <class Work>
auto unlocked(Work work) {
  const nb::gil_scoped_release release;
  return work();
}

nb::tuple reported(const golden::Verdict& verdict) {
  const std::string json = golden::to_json(verdict);
  return nb::make_tuple(static_cast<int>(verdict.outcome), nb::bytes(json.data(), json.size()));
}

golden::Rules make_rules(
    const std::optional<std::tuple<double, double, double>>& tolerance, bool allow_changed_kernel,
    const std::string& chip,
    const std::vector<std::tuple<std::string, std::string, std::string>>& warn) {
  golden::Rules rules{.allow_changed_kernel = allow_changed_kernel};
  if (tolerance) {
    const auto [rtol, atol, ulps] = *tolerance;
    rules.tolerance = {rtol, atol, ulps};
  }
  if (!chip.empty()) rules.chip = semantics::chip_named(chip).name;
  for (const auto& [kind, kernel, file] : warn)
    rules.warn.push_back({sim::kind_named(kind), kernel, file});
  return rules;
}

}  // namespace

void bind_golden(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<golden::Rules>(module, "GoldenRules")
      .def(nb::new_(&make_rules), "tolerance"_a.none(), "allow_changed_kernel"_a, "chip"_a,
           "warn"_a)
      .def("cancel", [](const golden::Rules& rules) { rules.control->cancelled = true; });
  module.def("golden_report", &golden::report_json);
  module.def("golden_files_in", &golden::files_in);
  module.def("read_golden", [](const std::filesystem::path& path) {
    const golden::Golden file = golden::read(path);
    return nb::make_tuple(file.manifest, file.ir, contents_of(file.inputs),
                          contents_of(file.outputs));
  });
  module.def("rerun_golden", [](const GoldenFile& file, const std::string& digest) {
    const golden::Golden launch = input_of(file).read();
    const std::shared_ptr<sim::Machine> machine = current_machine();
    if (!machine) throw BadInput("a golden file runs again only inside plsim.simulate");
    return contents_of(unlocked([&] {
      return golden::rerun(launch, *compiled(machine->chip(), digest, launch.ir), digest, *machine);
    }));
  });
  module.def("check_golden", [](const GoldenFile& file, const golden::Rules& rules) {
    const golden::Input input = input_of(file);
    return reported(unlocked([&] { return golden::check(input, rules); }));
  });
  module.def("compare_goldens",
             [](const GoldenFile& expected, const GoldenFile& actual, const golden::Rules& rules) {
               const golden::Input first = input_of(expected), second = input_of(actual);
               return reported(unlocked([&] { return golden::compare(first, second, rules); }));
             });
  module.def("unpaired_golden", [](const std::filesystem::path& name, const std::string& reason) {
    return reported({name.string(), golden::Outcome::kDiffers, reason});
  });
  module.def("sum_up_goldens", [](const std::vector<uint8_t>& numbers) {
    std::vector<golden::Outcome> outcomes(numbers.size());
    std::transform(numbers.begin(), numbers.end(), outcomes.begin(),
                   [](uint8_t number) { return golden::Outcome{number}; });
    return nb::make_tuple(golden::summary(outcomes), golden::exit_code(outcomes));
  });
}

}  // namespace plsim::python
