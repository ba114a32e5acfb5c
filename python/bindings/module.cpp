#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "ctrl_c.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "semantics/host_threads.h"
#include "sim/launch/profile.h"
#include "sim/report/render.h"
#include "xla_handler.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace plsim::python {

void bind_golden(nb::module_& module);
void bind_handlers(nb::module_& module);
void bind_numerics(nb::module_& module);
void bind_tracing(nb::module_& module);

namespace {

using WarnTriple = std::tuple<std::string, std::string, std::string>;

template <class Array>
nb::bytes bytes_of(const Array& array) {
  return nb::bytes(array.data(), array.size() * sizeof array[0]);
}

void bind_chips(nb::module_& module) {
  using semantics::Chip;
  nb::class_<Chip>(module, "Chip")
      .def_ro("name", &Chip::name)
      .def_ro("device_kind", &Chip::device_kind)
      .def_ro("generation", &Chip::generation)
      .def_ro("cores", &Chip::cores)
      .def_ro("smem_bytes", &Chip::smem_bytes)
      .def_prop_ro("torus_rank", [](const Chip& chip) { return chip.slice.torus_rank; })
      .def_prop_ro("devices_per_chip", [](const Chip& chip) { return chip.slice.devices_per_chip; })
      .def_prop_ro("has_tcgen05", [](const Chip& chip) { return chip.numerics.has_tcgen05; })
      .def_prop_ro("is_tpu", &Chip::is_tpu);
  module.def("chip_named", &semantics::chip_named, nb::rv_policy::reference);
}

std::shared_ptr<sim::Machine> make_machine(const semantics::Chip& chip, uint64_t seed,
                                           std::string_view policy, int64_t schedules,
                                           const std::optional<std::string>& replay,
                                           const std::vector<WarnTriple>& warn, bool strict,
                                           bool check, double patience, int64_t max_steps,
                                           bool refusals_are_errors, bool counts_ops) {
  sim::Options options{.seed = seed,
                       .policy = sim::policy_named(policy),
                       .schedules = schedules,
                       .max_steps = max_steps,
                       .strict = strict,
                       .check = check,
                       .refusals_are_errors = refusals_are_errors};
  semantics::host_threads();  // refuses a bad PLSIM_THREADS now, and not inside a launch
  if (counts_ops) options.profile = std::make_shared<sim::Profile>();
  if (replay) options.replay = sim::Schedule::parse(*replay);
  for (const auto& [kind, kernel, file] : warn)
    options.warn.push_back({sim::kind_named(kind), kernel, file});
  auto machine = std::make_shared<sim::Machine>(chip, std::move(options));
  machine->patience = std::chrono::milliseconds(static_cast<int64_t>(patience * 1000));
  return machine;
}

// Python holds this rather than the machine, so that XLA's threads never need the interpreter's
// lock.
struct MachineHandle {
  std::shared_ptr<sim::Machine> machine;
};

void bind_machine(nb::module_& module) {
  nb::class_<MachineHandle>(module, "Machine")
      .def(
          nb::new_([](const semantics::Chip& chip, uint64_t seed, std::string_view policy,
                      int64_t schedules, const std::optional<std::string>& replay,
                      const std::vector<WarnTriple>& warn, bool strict, bool check, double patience,
                      int64_t max_steps, bool refusals_are_errors, bool counts_ops) {
            return MachineHandle{make_machine(chip, seed, policy, schedules, replay, warn, strict,
                                              check, patience, max_steps, refusals_are_errors,
                                              counts_ops)};
          }),
          "chip"_a, "seed"_a, "policy"_a, "schedules"_a, "replay"_a.none(), "warn"_a, "strict"_a,
          "check"_a, "patience"_a, "max_steps"_a, "refusals_are_errors"_a = false,
          "counts_ops"_a = false)
      .def("add_seekers",
           [](MachineHandle& handle, int of_nans, int of_infinities) {
             sim::Control& control = *handle.machine->options().control;
             control.nan_seekers += of_nans;
             control.infinity_seekers += of_infinities;
           })
      .def("counts",
           [](MachineHandle& handle) {
             const auto& profile = handle.machine->options().profile;
             return bytes_of(profile ? profile->to_json() : "[]");
           })
      .def("keep_launches",
           [](MachineHandle& handle) {
             return handle.machine->recorder = std::make_shared<sim::trace::Recorder>();
           })
      .def("cancel", [](MachineHandle& handle) { handle.machine->cancel(); })
      .def("let_launches_fail", [](MachineHandle& handle) { let_launches_fail(*handle.machine); })
      .def_prop_ro("is_cancelled",
                   [](MachineHandle& handle) { return handle.machine->is_cancelled(); })
      .def("settle",
           [](MachineHandle& handle) {
             handle.machine->log.settle();
             return handle.machine->log.size();
           })
      .def("order", [](MachineHandle& handle) { return bytes_of(handle.machine->log.order()); })
      .def("records",
           [](MachineHandle& handle, size_t first) {
             return bytes_of(sim::to_json(handle.machine->log.records(first)));
           })
      .def("kernel_ir",
           [](MachineHandle& handle, size_t record) {
             const auto& text = handle.machine->log.record(record).ir;
             return text ? *text : "";
           })
      .def("report",
           [](MachineHandle& handle, int exit_code) {
             const sim::Machine& machine = *handle.machine;
             return bytes_of(
                 sim::report_json(machine.chip().name, exit_code, machine.log.launches()));
           })
      .def("raise_refusal",
           [](MachineHandle& handle) {
             if (const auto refusal = handle.machine->refusal()) refusal->raise();
           })
      .def("activity", [](MachineHandle& handle) {
        const sim::Machine::Activity now = handle.machine->activity();
        return std::tuple(now.kernel, now.launches_ended, now.grid_steps, now.ops);
      });
  module.def(
      "set_machine", [](MachineHandle* handle) { set_machine(handle ? handle->machine : nullptr); },
      "machine"_a.none());
  module.def("watch_for_ctrl_c", &watch_for_ctrl_c);
  module.def("ctrl_c_count", &ctrl_c_count);
}

void bind_reports(nb::module_& module) {
  module.def("parse_warn_rule", [](const std::string& text) {
    const sim::WarnRule rule = sim::WarnRule::parse(text);
    return std::tuple(name(rule.kind), rule.kernel, rule.file);
  });
  // A path from the command line need not be UTF-8.
  module.def("printable", [](const nb::str& text) {
    const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "surrogateescape"));
    return bytes_of(sim::printable({bytes.c_str(), bytes.size()}))
        .attr("decode")("utf-8", "surrogateescape");
  });
  module.def("remember_source", &sim::remember_source);
  module.def("internal_error", [](std::string_view subject, std::string_view cause) {
    return sim::Refusal::internal_error(subject, cause).reason;
  });
  module.def(
      "totals_text",
      [](int64_t errors, int64_t warnings, int64_t schedules, bool is_checked,
         std::optional<bool> has_finished, std::string_view fidelity) {
        using enum sim::Totals::Search;
        const auto search = !has_finished ? kNone : *has_finished ? kFinished : kUnfinished;
        return render(sim::Totals{errors, warnings, schedules, is_checked, search, fidelity});
      },
      "errors"_a, "warnings"_a, "schedules"_a, "is_checked"_a, "search_has_finished"_a.none(),
      "fidelity"_a);
}

void raise_as(const char* type, const std::exception& error) {
  PyErr_SetString(nb::module_::import_("plsim.errors").attr(type).ptr(), error.what());
}

void bind_ir(nb::module_& module) {
  module.def("compile",
             [](const semantics::Chip& chip, const std::string& digest, std::string_view text) {
               const auto program = compiled(chip, digest, text);
               const auto machine = current_machine();
               if (machine && machine->options().profile)
                 machine->options().profile->expect(*program);
             });
  module.def("substitute", &substitute);
  module.def("reprint", [](std::string_view text) { return ir::print(*ir::parse(text)); });
  module.def("op_summary",
             [](std::string_view name) { return ir::info(ir::op_named(name)).summary; });
  module.def("op_topic", [](std::string_view name) { return ir::info(ir::op_named(name)).topic; });
  module.def("op_names", [] {
    std::vector<std::string_view> names;
    for (const ir::OpInfo& op : ir::op_table()) names.push_back(op.name);
    return names;
  });
}

}  // namespace
}  // namespace plsim::python

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const plsim::Unsupported& unsupported) {
      plsim::python::raise_as("Unsupported", unsupported);
    } catch (const plsim::InternalError& fault) {
      plsim::python::raise_as("InternalError", fault);
    }
  });
  module.attr("is_compiled") = true;
  plsim::python::bind_reports(module);
  plsim::python::bind_chips(module);
  plsim::python::bind_machine(module);
  plsim::python::bind_handlers(module);
  plsim::python::bind_ir(module);
  plsim::python::bind_tracing(module);
  plsim::python::bind_numerics(module);
  plsim::python::bind_golden(module);
}
