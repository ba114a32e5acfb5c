// The tracer and the debugger.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "sim/debug/cursor.h"
#include "sim/debug/divergence.h"
#include "sim/debug/history.h"
#include "sim/float_mode.h"
#include "sim/report/render.h"
#include "sim/tpu/units.h"
#include "sim/trace/tracer.h"

namespace nb = nanobind;

namespace plsim::python {
namespace {

using sim::debug::Cursor;
using sim::trace::Outline;
using sim::trace::Recorder;
using sim::trace::Recording;
using sim::trace::Snapshot;

// Lets Ctrl-C end a long replay.
void poll_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// A name or a path in the IR need not be UTF-8.
nb::object text_of(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

template <class Range, class Convert>
nb::list list_of(const Range& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::list numbered_texts(const std::vector<std::pair<int32_t, std::string>>& items) {
  return list_of(items,
                 [](const auto& item) { return nb::make_tuple(item.first, text_of(item.second)); });
}

using Span = std::tuple<std::string, int, int, int, int>;

nb::tuple span_of(const ir::SourceLine& at) {
  return nb::make_tuple(text_of(at.file), at.line, at.column, at.end_line, at.end_column);
}

nb::tuple remark_of(const sim::Wording::Step& step) {
  return nb::make_tuple(step.agent.trace_step, text_of(step.who), text_of(step.what),
                        span_of(step.lines.empty() ? ir::SourceLine() : step.lines[0]));
}

nb::object divergence_of(const Recording& first, const Recording& second) {
  const sim::IeeeFloatMode float_mode;
  sim::debug::Ledger ours(first, poll_signals), theirs(second, poll_signals);
  const auto found = sim::debug::divergence_of(ours, theirs);
  if (!found) return nb::none();
  return nb::make_tuple(
      text_of(found->element), list_of(found->values, text_of), static_cast<int>(found->cause),
      list_of(found->sides, remark_of), found->shape,
      nb::bytes(found->differences.data(), found->differences.size()), found->pictures_the_output);
}

void bind_recordings(nb::module_& module) {
  nb::class_<Recorder>(module, "Recorder")
      .def("recordings", &Recorder::recordings)
      .def("launches", &Recorder::launches);
  nb::class_<Recording>(module, "Recording")
      .def_ro("number", &Recording::number)
      .def("divergence", &divergence_of)
      .def_prop_ro("chip", [](const Recording& self) { return self.program->chip.name; })
      .def("record",
           [](const Recording& self) { return text_of(sim::to_json(std::array{&self.record})); });
}

void bind_outline(nb::module_& module) {
  nb::class_<Outline>(module, "Outline")
      .def("__init__",
           [](Outline* self, std::shared_ptr<Recording> recording) {
             new (self) Outline(std::move(recording), poll_signals);
           })
      .def_prop_ro("step_count", [](const Outline& self) { return self.steps.size(); })
      .def_prop_ro("is_cut_short", &Outline::is_cut_short)
      .def("step",
           [](const Outline& self, size_t number) {
             const Outline::Step& step = self.steps.at(number);
             return nb::make_tuple(step.thread, step.line, self.grid_indices[step.grid_index],
                                   step.lands, step.resumes);
           })
      .def("lines",
           [](const Outline& self) {
             return list_of(self.table.lines, [](const sim::trace::Line& line) {
               return list_of(line.stack, [](const auto& at) {
                 return nb::make_tuple(text_of(at.first), at.second);
               });
             });
           })
      .def("threads",
           [](const Outline& self) {
             return list_of(self.threads, [&](const Outline::ThreadEntry& thread) {
               const semantics::Chip& chip = self.program().chip;
               const sim::tpu::Unit unit = chip.is_tpu()
                                               ? sim::tpu::Unit::numbered(chip, thread.agent.unit)
                                               : sim::tpu::Unit{.core = thread.agent.unit};
               return nb::make_tuple(thread.device, thread.name, unit.core, thread.agent.warpgroup,
                                     thread.first_step, thread.last_step,
                                     unit.kind == sim::tpu::CoreKind::kVector ? unit.subcore : -1);
             });
           })
      .def("findings",
           [](const Outline& self) {
             return list_of(self.findings, [](const Outline::Found& found) {
               return nb::make_tuple(found.step, found.place_steps);
             });
           })
      .def("find",
           [](const Outline& self, int32_t from, int direction, int32_t thread,
              const std::vector<int32_t>& lines) {
             return self.find(from, direction, thread, lines);
           })
      .def("upcoming", &Outline::upcoming)
      .def("trace",
           [](const Outline& self, int64_t steps, int64_t picture_bytes) {
             return text_of(sim::trace::trace_json(self, {steps, picture_bytes}, poll_signals));
           })
      .def("writes_to",
           [](const Outline& self, size_t buffer, int64_t cell) {
             return list_of(sim::debug::writes_to(self, buffer, {cell}, poll_signals),
                            [](const sim::debug::Write& write) {
                              return nb::make_tuple(write.step, write.carrier, write.before,
                                                    write.after);
                            });
           })
      .def("writes_to_any",
           [](const Outline& self, size_t buffer, std::vector<int64_t> cells) {
             return list_of(sim::debug::writes_to(self, buffer, std::move(cells), poll_signals),
                            [](const sim::debug::Write& write) {
                              return nb::make_tuple(write.step, write.carrier, write.before,
                                                    write.after, write.cell, write.count);
                            });
           })
      .def("why",
           [](const Outline& self, size_t buffer, int64_t cell, int32_t step) {
             const sim::Lineage found = sim::debug::why(self, buffer, cell, step, poll_signals);
             return nb::make_tuple(text_of(found.element), found.value,
                                   list_of(found.way, remark_of),
                                   list_of(found.way, std::mem_fn(&sim::Lineage::Link::is_birth)),
                                   text_of(found.source), list_of(found.remarks, remark_of));
           })
      .def("counts",
           [](const Outline& self) { return text_of(sim::debug::counts_json(self, poll_signals)); })
      .def("values_at", [](const Outline& self, int32_t step) {
        return list_of(sim::debug::values_at(self, step, poll_signals),
                       [](const sim::debug::Computed& each) {
                         return nb::make_tuple(each.op, each.type, each.value,
                                               span_of(each.source.value_or(ir::SourceLine())));
                       });
      });
}

void bind_cursor(nb::module_& module) {
  nb::class_<Snapshot>(module, "Snapshot")
      .def_ro("shape", &Snapshot::shape)
      .def_prop_ro("bit_width", [](const Snapshot& self) { return ir::bit_width(self.element); })
      .def("origins",
           [](const Snapshot& self) { return nb::bytes(self.origins.data(), self.origins.size()); })
      .def_prop_ro("element", [](const Snapshot& self) { return ir::name(self.element); })
      .def("data",
           [](const Snapshot& self) { return nb::bytes(self.data.data(), self.data.size()); })
      .def("text", &Snapshot::text)
      .def("bits", &Snapshot::bits);
  nb::class_<Cursor>(module, "Cursor")
      .def(
          "__init__",
          [](Cursor* self, const Outline& outline, const std::vector<Span>& spans) {
            std::vector<ir::SourceLine> expressions;
            expressions.reserve(spans.size());
            for (const auto& [file, line, column, end_line, end_column] : spans)
              expressions.push_back({file, line, column, end_line, end_column});
            new (self) Cursor(outline, poll_signals, std::move(expressions));
          },
          nb::arg(), nb::arg() = std::vector<Span>(), nb::keep_alive<1, 2>())
      .def("seek", &Cursor::seek)
      .def("read", &Cursor::read)
      .def("loops", &Cursor::loops)
      .def("latest",
           [](const Cursor& self, int32_t thread, size_t expression) -> nb::object {
             const auto* latest = self.latest(thread, expression);
             if (!latest) return nb::none();
             return nb::make_tuple(latest->when, latest->value, list_of(latest->calls, span_of));
           })
      .def("live", [](const Cursor& self) { return numbered_texts(self.live()); })
      .def("flights", [](const Cursor& self) { return numbered_texts(self.flights()); })
      .def("refs",
           [](const Cursor& self, int32_t thread) {
             return list_of(self.refs(thread), [](const Cursor::Ref& ref) {
               return nb::make_tuple(ref.buffer, text_of(ref.name), ref.type, ref.space, ref.shape,
                                     ref.holds_data, ref.exists, static_cast<int>(ref.role));
             });
           })
      .def("gates", [](const Cursor& self) {
        return list_of(self.gates(), [](const Cursor::GateState& gate) {
          return nb::make_tuple(gate.buffer, gate.cell, gate.device, text_of(gate.name), gate.state,
                                gate.is_idle);
        });
      });
}

}  // namespace

void bind_tracing(nb::module_& module) {
  bind_recordings(module);
  bind_outline(module);
  bind_cursor(module);
}

}  // namespace plsim::python
