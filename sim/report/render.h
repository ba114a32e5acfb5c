#pragma once

#include <span>
#include <string>

#include "sim/report/launch_record.h"

// What plsim and plsim-ir show and write.
namespace plsim::sim {

// Quotes the source lines, if their files can be read.
std::string render(const Finding& finding);

// Has `render` quote this text for a file that is not on disk, such as a notebook's cell.
void remember_source(const std::string& file, std::string text);

// The wording's notes, and one if the launch had too many findings to keep.
std::vector<std::string> notes_of(const Finding& finding);

// With a picture in place of each character that would steer a terminal.
std::string printable(std::string_view text);

// "1 launch" or "2 launches".
std::string counted(int64_t count, std::string_view one, std::string_view many = "");

struct Totals {
  enum class Search : uint8_t { kNone, kFinished, kUnfinished };

  int64_t errors, warnings, schedules;
  bool is_checked;
  Search search;
  std::string_view fidelity;
};

// "0 errors, 1 warning; 1 schedule tried; fidelity: exact".
std::string render(const Totals& totals);

// A JSON array of launches. Each finding also carries its rendered text.
std::string to_json(std::span<const LaunchRecord* const> launches);

// What --json writes.
std::string report_json(std::string_view chip, int exit_code,
                        std::span<const LaunchRecord* const> launches);

}  // namespace plsim::sim
