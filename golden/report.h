#pragma once

#include <span>

#include "golden/verdict.h"

// The one place where verdicts become text.
namespace plsim::golden {

std::string_view name(Outcome outcome);

std::string render(const Verdict& verdict);

// A JSON object that also carries the rendered text.
std::string to_json(const Verdict& verdict);

// "5 launches: 4 same, 1 differs".
std::string summary(std::span<const Outcome> outcomes);

// 1 for a difference or a bug, else 2 for bad input, else 3 for what is unsupported, else 0.
int exit_code(std::span<const Outcome> outcomes);

// What --json writes, around verdicts from to_json.
std::string report_json(int exit_code, const std::vector<std::string>& verdicts);

}  // namespace plsim::golden
