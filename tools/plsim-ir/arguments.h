#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "golden/verdict.h"
#include "sim/exec/options.h"

namespace plsim::tools {

extern const std::string_view kUsage;

struct Arguments {
  enum class Command : uint8_t { kRun, kLint, kPrint, kCheck, kHelp, kVersion };

  Command command = Command::kHelp;
  std::string kernel;
  std::string chip;
  std::vector<std::string> inputs, outputs;
  std::string json;  // a file, "-", or empty for none
  sim::Options options;
  std::vector<std::string> goldens;  // files and folders
  golden::Rules rules;
};

// `words` come without the program's name. Throws BadInput.
Arguments parse_arguments(std::vector<std::string> words);

}  // namespace plsim::tools
