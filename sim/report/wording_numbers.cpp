#include <fmt/ranges.h>

#include <filesystem>

#include "sim/report/facts.h"

namespace plsim::sim {
namespace {

constexpr size_t kMostLinesListed = 8;

// The lines from the making of a value to its last store, each once.
std::string lines_passed(std::span<const Lineage::Link> way) {
  std::vector<std::string> lines;
  for (auto step = way.rbegin(); step != way.rend(); ++step) {
    if (step->lines.empty() || step->is_pipeline) continue;
    const ir::SourceLine& at = step->lines[0];
    std::string line =
        fmt::format("{}:{}", std::filesystem::path(at.file).filename().string(), at.line);
    if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
  }
  if (lines.size() > kMostLinesListed) {
    lines.erase(lines.begin() + kMostLinesListed - 2, lines.end() - 2);
    lines.end()[-2] = "...";
  }
  return fmt::to_string(fmt::join(lines, ", "));
}

}  // namespace

Wording word(const NonFiniteOutput& output) {
  using Link = Lineage::Link;
  const std::vector<Link>& way = output.first.way;
  Wording wording{
      .message = fmt::format(
          "{} is {}{}", output.first.element, output.first.value,
          output.count > 1 ? fmt::format(", the first of {} such elements", output.count) : ""),
      .help = "`why REF[INDEX]` in plsim debug lists every op on the way, with its operands"};
  auto start = std::ranges::find_if(way, &Link::is_birth);
  if (start != way.end()) {
    wording.places.push_back(*start);
    // Such as that of the infinity from which a NaN is made.
    const auto earlier = std::find_if(start + 1, way.end(), std::mem_fn(&Link::is_birth));
    if (earlier != way.end()) wording.places.push_back(*earlier);
  } else {
    while (start != way.begin() && (--start)->is_pipeline) continue;
    if (start != way.end()) wording.places.push_back(*start);
    wording.notes.push_back(output.first.source);
  }
  std::ranges::copy(output.first.remarks, std::back_inserter(wording.places));
  if (const std::string lines = lines_passed({way.begin(), start}); !lines.empty())
    wording.notes.push_back("it reaches the output through " + lines);
  return wording;
}

}  // namespace plsim::sim
