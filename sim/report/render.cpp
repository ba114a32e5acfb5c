#include "sim/report/render.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

#include "sim/report/findings.h"

namespace plsim::sim {
namespace {

constexpr size_t kMaxCallers = 3;

struct RememberedSources {
  std::mutex mutex;
  std::map<std::string, std::string> texts;  // by file
} remembered;

std::unique_ptr<std::istream> open_source(const std::string& file) {
  const std::lock_guard lock(remembered.mutex);
  if (const auto known = remembered.texts.find(file); known != remembered.texts.end())
    return std::make_unique<std::istringstream>(known->second);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return nullptr;
  return std::make_unique<std::ifstream>(file);
}

std::string quoted_line(const ir::SourceLine& at) {
  const std::unique_ptr<std::istream> source = open_source(at.file);
  std::string text;
  for (int line = 0; line < at.line; ++line) {
    if (!source || !std::getline(*source, text)) return "";
  }
  return text.erase(text.find_last_not_of(" \t\r") + 1);
}

// The calls that tell `place` from others of the finding on the same line.
std::vector<ir::SourceLine> telling_callers(const Place& place, const Finding& finding) {
  const auto is_on_line = [](const ir::SourceLine& at) {
    return [&](const ir::SourceLine& x) { return x.file == at.file && x.line == at.line; };
  };
  std::vector<ir::SourceLine> callers;
  for (const Place& other : finding.places) {
    if (other.lines.empty() || !is_on_line(place.lines[0])(other.lines[0])) continue;
    for (const ir::SourceLine& caller : place.lines) {
      if (std::ranges::none_of(other.lines, is_on_line(caller)) &&
          std::ranges::none_of(callers, is_on_line(caller))) {
        callers.push_back(caller);
      }
    }
  }
  return callers;
}

// Python counts columns in bytes; a terminal does not.
size_t characters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

std::string label_of(const Wording::Step& place) {
  return place.who.empty() ? place.what : fmt::format("{}: {}", place.who, place.what);
}

// Quotes the line once, with a label for each of `places`, which all have the same lines.
std::string render_places(std::span<const Wording::Step> places, size_t gutter,
                          const Finding& finding) {
  const std::string margin(gutter, ' ');
  const auto labels = [&](const std::string& prefix) {
    std::string out;
    for (const Wording::Step& place : places) out += margin + prefix + label_of(place) + "\n";
    return out;
  };
  if (places[0].lines.empty()) return labels("--> ");
  const ir::SourceLine& at = places[0].lines.front();
  std::string out = fmt::format("{}--> {}:{}\n", margin, at.file, at.line);
  const std::string text = quoted_line(at);
  if (text.empty()) {
    out += labels(" | ");
  } else {
    const size_t indent = text.find_first_not_of(" \t");
    const size_t begin = std::clamp<size_t>(at.column, indent, text.size() - 1);
    const bool ends_here = at.end_line == at.line && static_cast<size_t>(at.end_column) > begin;
    const std::string_view marked =
        std::string_view(text).substr(begin, ends_here ? at.end_column - begin : text.size());
    out += fmt::format("{:>{}} | {}\n", at.line, gutter, text.substr(indent));
    out += labels(fmt::format(" | {}{} ",
                              std::string(characters(text.substr(indent, begin - indent)), ' '),
                              std::string(characters(marked), '^')));
  }
  // Frames in the same file are mostly the decorators of enclosing loops, which say nothing new.
  std::vector<std::string> files = {at.file};
  const std::vector<ir::SourceLine> telling = telling_callers(places[0], finding);
  size_t shown = 0;
  for (const ir::SourceLine& caller : places[0].lines) {
    const bool is_telling = std::ranges::count(telling, caller) > 0;
    if (shown == kMaxCallers || (!is_telling && std::ranges::count(files, caller.file) > 0))
      continue;
    ++shown;
    files.push_back(caller.file);
    const std::string call = is_telling ? boost::trim_left_copy(quoted_line(caller)) : "";
    out += fmt::format("{} | called from {}:{}{}\n", margin, caller.file, caller.line,
                       call.empty() ? "" : "  " + call);
  }
  return out;
}

std::string how_to_allow(const Finding& finding) {
  return fmt::format(
      "warn=[\"{}\"], in simulate() or under [tool.plsim] in pyproject.toml; or --warn RULE",
      narrow_rule_for(finding));
}

}  // namespace

void remember_source(const std::string& file, std::string text) {
  const std::lock_guard lock(remembered.mutex);
  remembered.texts[file] = std::move(text);
}

std::string printable(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool is_c1 = byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    if (is_c1 || byte == 0x7F) {
      out += "\uFFFD";
      i += is_c1 ? 1 : 0;
    } else if (byte < ' ' && byte != '\n' && byte != '\t') {
      out += {'\xE2', '\x90', static_cast<char>(0x80 + byte)};  // U+2400 on
    } else {
      out += text[i];
    }
  }
  return out;
}

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  if (count == 1) return fmt::format("1 {}", one);
  return many.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, many);
}

std::string render(const Totals& totals) {
  constexpr const char* kSearches[] = {"", ", search finished", ", search not finished"};
  return fmt::format("{}, {}{}; {} tried{}; fidelity: {}", counted(totals.errors, "error"),
                     counted(totals.warnings, "warning"), totals.is_checked ? "" : " (checks off)",
                     counted(totals.schedules, "schedule"),
                     kSearches[static_cast<int>(totals.search)], totals.fidelity);
}

std::vector<std::string> notes_of(const Finding& finding) {
  std::vector<std::string> notes = finding.notes;
  if (finding.ends_the_list)
    notes.push_back(fmt::format("more were found, but a launch keeps only {}", Findings::kMaxKept));
  return notes;
}

std::string render(const Finding& finding) {
  size_t gutter = 2;
  for (const Place& place : finding.places) {
    if (!place.lines.empty())
      gutter = std::max(gutter, fmt::formatted_size("{}", place.lines[0].line));
  }
  std::string out =
      fmt::format("{}[{}] in kernel `{}`: {}\n", finding.is_error() ? "error" : "warning",
                  name(finding.kind), finding.kernel, finding.message);
  for (auto first = finding.places.begin(); first != finding.places.end();) {
    const auto end = std::find_if(first, finding.places.end(),
                                  [&](const Place& place) { return place.lines != first->lines; });
    out += render_places({first, end}, gutter, finding);
    first = end;
  }
  const auto add = [&](std::string_view tag, const std::string& text) {
    if (!text.empty()) out += fmt::format("{:{}} = {}: {}\n", "", gutter, tag, text);
  };
  for (const std::string& note : notes_of(finding)) add("note", note);
  if (finding.count > 1) add("note", fmt::format("this happened {} times", finding.count));
  add("help", finding.help);
  if (finding.kind != Kind::kMemoryLimit && finding.kind != Kind::kCompilerRefusal &&
      !finding.schedule.empty())
    add("replay", fmt::format("replay=\"{0}\" or --replay {0}", finding.schedule));
  if (finding.severity == Severity::kError) add("allow", how_to_allow(finding));
  return printable(out);
}

}  // namespace plsim::sim
