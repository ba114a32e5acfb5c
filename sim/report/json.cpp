// Compiles Boost.JSON in, so that nothing links to Boost at run time.
#include <boost/json/src.hpp>

#include "sim/report/render.h"

namespace plsim::sim {
namespace {

namespace json = boost::json;

template <class Range, class Convert>
json::array array_of(const Range& items, Convert convert) {
  json::array array;
  for (const auto& item : items) array.push_back(json::value(convert(item)));
  return array;
}

json::object line_json(const ir::SourceLine& at) {
  return {{"file", at.file}, {"line", at.line}, {"column", at.column}};
}

json::object place_json(const Wording::Step& place) {
  return {{"what", place.what}, {"who", place.who}, {"stack", array_of(place.lines, line_json)}};
}

json::object finding_json(const Finding& finding) {
  return {{"kind", std::string(name(finding.kind))},
          {"severity", finding.is_error() ? "error" : "warning"},
          {"kernel", finding.kernel},
          {"buffer", finding.buffer},
          {"message", finding.message},
          {"places", array_of(finding.places, place_json)},
          {"notes", json::value_from(notes_of(finding))},
          {"help", finding.help},
          {"count", finding.count},
          {"schedule", finding.schedule},
          {"text", render(finding)}};
}

json::object fidelity_json(const FidelityNote& note) {
  return {{"op", note.op},
          {"label", std::string(name(note.fidelity.label))},
          {"evidence", note.fidelity.evidence},
          {"stack", array_of(note.lines, line_json)}};
}

json::object counters_json(const Counters& counters) {
  json::object read;
  json::object written;
  for (const auto& [space, traffic] : counters.traffic) {
    read[space] = traffic.read;
    written[space] = traffic.written;
  }
  return {{"ops", counters.ops},
          {"grid_steps", counters.grid_steps},
          {"loads", counters.loads},
          {"stores", counters.stores},
          {"copies", counters.copies},
          {"bytes_copied", counters.bytes_copied},
          {"remote_bytes", counters.remote_bytes},
          {"matmul_flops", counters.matmul_flops},
          {"signals", counters.signals},
          {"waits", counters.waits},
          {"bytes_read", read},
          {"bytes_written", written},
          {"peak_vmem_bytes", counters.peak_vmem_bytes},
          {"peak_smem_bytes", counters.peak_smem_bytes}};
}

json::object launch_json(const LaunchRecord& launch) {
  const auto reason = [&](Outcome outcome) {
    return launch.refusal && launch.refusal->outcome == outcome ? launch.refusal->reason : "";
  };
  return {{"name", launch.name},
          {"digest", launch.digest},
          {"devices", json::value_from(launch.devices)},
          {"counters", counters_json(launch.counters)},
          {"findings", array_of(launch.findings, finding_json)},
          {"fidelity", array_of(launch.fidelity, fidelity_json)},
          {"printed", launch.printed},
          {"schedules", launch.schedules},
          {"exhaustive", launch.exhaustive},
          {"replayed", launch.replayed},
          {"leaves_undefined", launch.leaves_undefined},
          {"unsupported", reason(Outcome::kUnsupported)},
          {"bad_input", reason(Outcome::kBadInput)},
          {"internal_error", reason(Outcome::kInternalError)}};
}

}  // namespace

std::string to_json(std::span<const LaunchRecord* const> launches) {
  std::string text = "[";
  for (const LaunchRecord* launch : launches)
    text += (text.size() == 1 ? "" : ",") + json::serialize(launch_json(*launch));
  return text + "]";
}

std::string report_json(std::string_view chip, int exit_code,
                        std::span<const LaunchRecord* const> launches) {
  return R"({"version":1,"chip":")" + std::string(chip) + R"(","exit_code":)" +
         std::to_string(exit_code) + R"(,"launches":)" + to_json(launches) + "}\n";
}

}  // namespace plsim::sim
