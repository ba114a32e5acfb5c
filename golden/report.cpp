#include "golden/report.h"

#include <fmt/ranges.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <set>

#include "sim/report/render.h"

namespace plsim::golden {
namespace {

namespace json = boost::json;

std::string describe(const Tolerance& tolerance) {
  std::vector<std::string> parts;
  if (tolerance.rtol > 0) parts.push_back(fmt::format("rtol {:.3g}", tolerance.rtol));
  if (tolerance.atol > 0) parts.push_back(fmt::format("atol {:.3g}", tolerance.atol));
  if (tolerance.ulps > 0 || parts.empty()) parts.push_back(fmt::format("{} ulp", tolerance.ulps));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe(const Difference& found, bool names_devices) {
  std::string text = fmt::format("\n  {}, {}: {} of {} elements differ", found.array, found.type,
                                 found.differing, found.elements);
  if (found.worst_ulps) text += fmt::format(", the worst by {} ulp", *found.worst_ulps);
  if (found.tolerance) {
    text += fmt::format("; {} beyond {}", found.failing, describe(*found.tolerance));
  } else if (found.failing < found.differing) {
    text += fmt::format("; {} are NaN in both", found.differing - found.failing);
  }
  if (!found.pattern.empty()) text += "\n    pattern: " + found.pattern;
  for (const Sample& sample : found.samples) {
    text += fmt::format("\n    {}[{}]: expected {} ({}), got {} ({})",
                        names_devices ? fmt::format("device {} ", sample.device) : "",
                        fmt::join(sample.index, ", "), sample.expected, sample.expected_bits,
                        sample.actual, sample.actual_bits);
  }
  return text;
}

json::object difference_json(const Difference& found) {
  json::array samples;
  for (const Sample& sample : found.samples) {
    samples.push_back(json::object{{"device", sample.device},
                                   {"index", json::array(sample.index.begin(), sample.index.end())},
                                   {"expected", sample.expected},
                                   {"actual", sample.actual},
                                   {"expected_bits", sample.expected_bits},
                                   {"actual_bits", sample.actual_bits}});
  }
  json::object object{
      {"array", found.array},       {"type", found.type},           {"tolerance", nullptr},
      {"elements", found.elements}, {"differing", found.differing}, {"failing", found.failing},
      {"worst_ulps", nullptr},      {"pattern", found.pattern},     {"first", samples}};
  if (const std::optional<Tolerance>& given = found.tolerance)
    object["tolerance"] = {{"rtol", given->rtol}, {"atol", given->atol}, {"ulp", given->ulps}};
  if (found.worst_ulps) object["worst_ulps"] = *found.worst_ulps;
  return object;
}

}  // namespace

std::string_view name(Outcome outcome) {
  constexpr std::string_view kNames[] = {"same", "close",     "differs",     "changed",
                                         "bug",  "bad-input", "unsupported", "internal-error"};
  return kNames[static_cast<size_t>(outcome)];
}

std::string render(const Verdict& verdict) {
  std::string text = fmt::format("{}: {}: ", name(verdict.outcome), verdict.name);
  if (verdict.devices == 0) return sim::printable(text + verdict.reason);
  text += fmt::format("`{}` on {}{}, {} against {}", verdict.kernel,
                      verdict.devices > 1 ? fmt::format("{} x ", verdict.devices) : "",
                      verdict.chip, verdict.actual_by, verdict.expected_by);
  if (!verdict.reason.empty()) text += "\n  " + verdict.reason;
  if (!verdict.differences.empty() && !verdict.rule.empty()) text += "\n  compared " + verdict.rule;
  for (const Difference& found : verdict.differences) text += describe(found, verdict.devices > 1);
  for (const std::string& note : verdict.notes) text += "\n  note: " + note;
  std::vector<sim::Finding::Identity> shown;  // devices that run alone tend to find the same
  for (const sim::LaunchRecord& launch : verdict.launches) {
    for (const sim::Finding& finding : launch.findings) {
      if (std::ranges::count(shown, finding.identity()) > 0) continue;
      shown.push_back(finding.identity());
      text += "\n" + sim::render(finding);
    }
  }
  return sim::printable(text);
}

std::string to_json(const Verdict& verdict) {
  json::array differences;
  for (const Difference& found : verdict.differences) differences.push_back(difference_json(found));
  json::object object{{"name", verdict.name},
                      {"outcome", std::string(name(verdict.outcome))},
                      {"reason", verdict.reason},
                      {"kernel", verdict.kernel},
                      {"chip", verdict.chip},
                      {"expected_by", verdict.expected_by},
                      {"actual_by", verdict.actual_by},
                      {"fidelity", nullptr},
                      {"rule", verdict.rule},
                      {"notes", json::array(verdict.notes.begin(), verdict.notes.end())},
                      {"differences", differences},
                      {"text", render(verdict)}};
  if (verdict.fidelity) object["fidelity"] = std::string(name(*verdict.fidelity));
  std::vector<const sim::LaunchRecord*> launches;
  launches.reserve(verdict.launches.size());
  for (const sim::LaunchRecord& launch : verdict.launches) launches.push_back(&launch);
  // A path or a source line need not be UTF-8.
  object["launches"] = json::parse(sim::to_json(launches), {}, {.allow_invalid_utf8 = true});
  return json::serialize(object);
}

std::string report_json(int exit_code, const std::vector<std::string>& verdicts) {
  return fmt::format(R"({{"version":1,"exit_code":{},"verdicts":[{}]}})"
                     "\n",
                     exit_code, fmt::join(verdicts, ","));
}

std::string summary(std::span<const Outcome> outcomes) {
  std::vector<std::string> counts;
  for (const Outcome outcome : std::set(outcomes.begin(), outcomes.end())) {
    counts.push_back(
        fmt::format("{} {}", std::count(outcomes.begin(), outcomes.end(), outcome), name(outcome)));
  }
  return fmt::format("{}: {}", sim::counted(std::ssize(outcomes), "launch", "launches"),
                     fmt::join(counts, ", "));
}

int exit_code(std::span<const Outcome> outcomes) {
  constexpr int kCodes[] = {0, 0, 1, 1, 1, 2, 3, 4};
  int code = 0;
  for (const Outcome outcome : outcomes) {
    const int own = kCodes[static_cast<size_t>(outcome)];
    if (own != 0 && (code == 0 || own < code)) code = own;
  }
  return code;
}

}  // namespace plsim::golden
