#include "sim/report/warn_rule.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <filesystem>

namespace plsim::sim {
namespace {

namespace fs = std::filesystem;

bool matches_pattern(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::string pattern_for_only(std::string_view text) {
  std::string pattern;
  for (char c : text)
    pattern += c == '*' || c == '?' || c == '[' ? std::string{'[', c, ']'} : std::string{c};
  return pattern;
}

// A path that is the same in every checkout: from the folder of installed packages or the project's
// root, and failing both from the current folder.
std::string path_in_project(const fs::path& file) {
  if (file.is_relative()) return file.lexically_normal().string();
  std::error_code ignored;
  for (fs::path folder = file.parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    if (folder.filename().string().ends_with("-packages") ||
        fs::exists(folder / "pyproject.toml", ignored) || fs::exists(folder / ".git", ignored)) {
      return file.lexically_relative(folder).string();
    }
  }
  const fs::path inside = file.lexically_relative(fs::current_path(ignored));
  return (inside.empty() || *inside.begin() == ".." ? file : inside).string();
}

bool matches_file(const std::string& pattern, const std::string& file) {
  if (matches_pattern(pattern, file)) return true;
  return pattern.starts_with("./") ? matches_pattern(pattern.substr(2), path_in_project(file))
                                   : matches_pattern("*/" + pattern, file);
}

}  // namespace

WarnRule WarnRule::parse(const std::string& text) {
  const size_t colon = text.find(':');
  WarnRule rule{.kind = kind_named(text.substr(0, colon))};
  if (colon == std::string::npos) return rule;
  if (const size_t equals = text.find('=', colon); equals != std::string::npos) {
    const std::string key = boost::trim_copy(text.substr(colon + 1, equals - colon - 1));
    const std::string pattern = boost::trim_copy(text.substr(equals + 1));
    if (boost::iequals(key, "kernel")) rule.kernel = pattern;
    if (boost::iequals(key, "file")) rule.file = pattern;
  }
  if (!rule.kernel.empty() || !rule.file.empty()) return rule;
  throw BadInput("expected KIND, KIND:kernel=PATTERN or KIND:file=PATTERN, not '" + text + "'");
}

bool WarnRule::matches(const Finding& finding) const {
  if (finding.severity == Severity::kFatal) return false;
  if (finding.kind != kind || (!kernel.empty() && !matches_pattern(kernel, finding.kernel)))
    return false;
  if (file.empty()) return true;
  for (const Place& place : finding.places) {
    for (const ir::SourceLine& line : place.lines) {
      if (matches_file(file, line.file)) return true;
    }
  }
  return false;
}

std::string narrow_rule_for(const Finding& finding) {
  if (finding.places.empty() || finding.places[0].lines.empty())
    return fmt::format("{}:kernel={}", name(finding.kind), pattern_for_only(finding.kernel));
  const std::string path = path_in_project(finding.places[0].lines[0].file);
  // A path that is not anchored would fit those in other folders that end as it does.
  return fmt::format("{}:file={}{}", name(finding.kind), path.starts_with('/') ? "" : "./",
                     pattern_for_only(path));
}

}  // namespace plsim::sim
