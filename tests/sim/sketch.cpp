#include "sketch.h"

#include <boost/algorithm/string.hpp>
#include <map>
#include <numeric>
#include <sstream>

#include "sim/launch/compile.h"
#include "sim/report/render.h"
#include "testing.h"

namespace plsim::sim::testing {
namespace {

using Texts = std::vector<std::string>;

Texts words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::string listed(const Texts& texts) { return boost::join(texts, ", "); }

// Removes `mark` and what follows it from `line`, and returns what follows.
std::optional<std::string> cut(std::string& line, const std::string& mark) {
  const size_t at = line.rfind(mark);
  if (at == std::string::npos) return std::nullopt;
  const std::string rest = line.substr(at + mark.size());
  line.erase(at);
  return rest;
}

std::string full_type(const std::string& type) {
  const size_t open = type.find('<');
  if (open == std::string::npos || type.starts_with("vector")) return type;
  std::string inner = type.substr(open + 1, type.size() - open - 2);
  boost::replace_last(inner, "sem", "!tpu.semaphore");
  boost::replace_last(inner, "dma", "!tpu.dma_semaphore");
  boost::replace_last(inner, "barrier", "!plsim.barrier");
  return "memref<" + inner + ", #tpu.memory_space<" + type.substr(0, open) + ">>";
}

class Expander {
 public:
  Expander(const Sketch& sketch, Twin twin) : sketch_(sketch) {
    if (sketch.attributes.find("iteration_bounds") != std::string::npos)
      parameters_.push_back(declare("step", "i32"));
    std::istringstream lines(sketch.text);
    for (std::string line; std::getline(lines, line);) {
      boost::trim(line);
      ++number_;
      if (line.empty() || line[0] == (twin == Twin::kFixed ? '-' : '+')) continue;
      if (line.back() == '!') marked.insert(number_);
      expand(boost::trim_copy_if(line, boost::is_any_of("+-! ")));
    }
  }

  std::string text() const {
    const auto arrays = [&](const char* role) {
      return arrays_.contains(role) ? listed(arrays_.at(role)) : "";
    };
    const std::string defaults = sketch_.attributes.find("plsim.outputs") != std::string::npos
                                     ? ""
                                     : ", plsim.inputs = [" + arrays("input") +
                                           "], plsim.outputs = [" + arrays("output") + "]";
    return "\"builtin.module\"() ({\n\"func.func\"() ({\n^bb0(" + listed(parameters_) + "):\n" +
           constants_ + body_ + "\"func.return\"() : () -> ()\n}) {sym_name = \"sketch\"" +
           defaults + ", scratch_operands = " + std::to_string(scratch_) +
           (sketch_.attributes.empty() ? "" : ", ") + sketch_.attributes + "} : () -> ()\n" +
           maps_ + "}) : () -> ()\n";
  }

  std::set<int> marked;

 private:
  struct Open {
    std::string ending, terminator;
  };

  std::string declare(const std::string& name, const std::string& type) {
    return "%" + name + ": " + (types_[name] = full_type(type)) + " loc(\"" + name + "\")";
  }

  std::string operand(const std::string& word) {
    const bool is_index = word[0] == '@';
    if (!is_index && word[0] != '-' && std::isdigit(word[0]) == 0) return word;
    std::string name = "c" + std::to_string(types_.size());
    const std::string type = types_[name] = is_index ? "index" : "i32";
    constants_ += "%" + name + " = \"arith.constant\"() {value = " + word.substr(is_index ? 1 : 0) +
                  " : " + type + "} : () -> " + type + "\n";
    return name;
  }

  void open_region(const std::string& arguments) {
    Texts declared;
    for (std::string word : words_of(arguments)) {
      const std::string type = cut(word, ":").value_or("i32");
      declared.push_back(declare(word, type));
    }
    body_ += declared.empty() ? "{\n" : "{\n^bb0(" + listed(declared) + "):\n";
    is_terminated_ = false;
  }

  void close_region() {
    body_ += is_terminated_ ? "}" : "\"" + open_.back().terminator + "\"() : () -> ()\n}";
    is_terminated_ = false;
  }

  void add_map(const std::string& expression) {
    maps_ +=
        "\"func.func\"() ({\n^bb0(%step: i32):\n"
        "%two = \"arith.constant\"() {value = 2 : i32} : () -> i32\n"
        "%odd = \"arith.remsi\"(%step, %two) : (i32, i32) -> i32\n"
        "%half = \"arith.divsi\"(%step, %two) : (i32, i32) -> i32\n"
        "\"func.return\"(%" +
        expression + ") : (i32) -> ()\n}) {sym_name = \"map" + std::to_string(map_count_++) +
        "\"} : () -> ()\n";
  }

  void expand(const std::string& line) {
    const Texts words = words_of(line);
    if (words[0] == "input" || words[0] == "output" || words[0] == "scratch") {
      parameters_.push_back(declare(words[1], words[2]));
      arrays_[words[0]].push_back(types_[words[1]]);
      scratch_ += words[0] == "scratch" ? 1 : 0;
    } else if (words[0] == "map") {
      add_map(words[1]);
    } else if (words[0] == "else") {
      close_region();
      body_ += ", ";
      open_region(line.substr(4));
    } else if (words[0] == "end") {
      close_region();
      body_ += ")" + open_.back().ending;
      open_.pop_back();
    } else {
      add_op(line + " ");
    }
  }

  void add_op(std::string line) {
    const std::optional<std::string> arguments = cut(line, " do ");
    Texts result_types = words_of(cut(line, " -> ").value_or(""));
    Texts attributes;
    if (const auto given = cut(line, "{"))
      attributes.push_back(given->substr(0, given->rfind('}')));
    const std::optional<std::string> call = cut(line, " = ");
    Texts results = call ? words_of(line) : Texts();
    const Texts words = words_of(call.value_or(line));
    Texts operands, operand_types;
    std::vector<int> sizes = {0};
    for (const std::string& word : std::span(words).subspan(1)) {
      if (word == "|") {
        sizes.push_back(0);
        continue;
      }
      ++sizes.back();
      const std::string name = operand(word);
      operands.push_back("%" + name);
      operand_types.push_back(types_.at(name));
    }
    if (sizes.size() > 1) {
      std::string list;
      for (const int size : sizes) list += (list.empty() ? "" : ", ") + std::to_string(size);
      attributes.push_back("operandSegmentSizes = array<i32: " + list + ">");
    }
    // A result has the type of the first operand unless it is stated.
    if (result_types.empty() && !results.empty()) result_types = {operand_types.at(0)};
    for (size_t i = 0; i < results.size(); ++i) {
      if (!result_types[i].starts_with("memref")) result_types[i] = full_type(result_types[i]);
      types_[results[i]] = result_types[i];
      results[i] = "%" + results[i];
    }
    body_ += listed(results) + (results.empty() ? "\"" : " = \"") + words[0] + "\"(" +
             listed(operands) + ")";
    const std::string ending = " {" + listed(attributes) + "} : (" + listed(operand_types) +
                               ") -> (" + listed(result_types) +
                               ") loc(\"sketch\":" + std::to_string(number_) + ":0)\n";
    is_terminated_ = words[0].ends_with(".yield") || words[0] == "scf.condition";
    body_ += arguments ? " (" : ending;
    if (!arguments) return;
    open_.push_back({ending, words[0] == "tpu.region" ? "tpu.yield" : "scf.yield"});
    open_region(*arguments);
  }

  const Sketch& sketch_;
  int number_ = 0;
  int scratch_ = 0;
  int map_count_ = 0;
  bool is_terminated_ = false;
  Texts parameters_;
  std::map<std::string, Texts> arrays_;
  std::map<std::string, std::string> types_;
  std::vector<Open> open_;
  std::string constants_, body_, maps_;
};

std::string account_of(const LaunchRecord& record) {
  std::string text = record.refusal ? record.refusal->reason : "";
  for (const Finding& finding : record.findings) text += render(finding);
  return text;
}

}  // namespace

std::string ir_of(const Sketch& sketch, Twin twin) { return Expander(sketch, twin).text(); }

Simulated simulate(Machine& machine, const Program& program) {
  const Signature& signature = program.signature;
  Simulated simulated;
  std::deque<Words> inputs;
  std::vector<Call> calls;
  simulated.outputs.resize(signature.devices);
  for (int device = 0; device < signature.devices; ++device) {
    Call& call = calls.emplace_back(Call{device});
    for (const ir::Type& type : signature.inputs) {
      Words& words = inputs.emplace_back(passed_bytes(type) / sizeof(int32_t));
      std::iota(words.begin(), words.end(), 100 * device);
      call.inputs.push_back(std::as_bytes(std::span(words)));
    }
    for (const ir::Type& type : signature.outputs) {
      Words& words = simulated.outputs[device].emplace_back(passed_bytes(type) / sizeof(int32_t));
      call.outputs.push_back(std::as_writable_bytes(std::span(words)));
    }
  }
  machine.run(program, "", calls);
  machine.log.settle();
  simulated.record = *machine.log.launches().back();
  return simulated;
}

Simulated simulate(const Sketch& sketch, Twin twin, Options options) {
  options.echo = false;
  Machine machine(semantics::chip_named(sketch.chip), options);
  return simulate(machine, *compile(machine.chip(), ir_of(sketch, twin)));
}

Words output_of(const Sketch& sketch) {
  const Simulated simulated = simulate(sketch);
  CHECK_THAT(account_of(simulated.record), Equals(""));
  return simulated.output();
}

Finding check_twins(const Sketch& sketch, Kind kind, Options options) {
  Finding found;
  for (options.seed = 0; options.seed < 3; ++options.seed) {
    CHECK_THAT(account_of(simulate(sketch, Twin::kFixed, options).record), Equals(""));
    const LaunchRecord record = simulate(sketch, Twin::kBuggy, options).record;
    INFO(account_of(record));
    REQUIRE_FALSE(record.findings.empty());
    found = record.findings[0];
    std::set<int> lines;
    for (const Place& place : found.places) {
      if (!place.lines.empty()) lines.insert(place.lines[0].line);
    }
    CHECK(name(found.kind) == name(kind));
    CHECK(lines == Expander(sketch, Twin::kBuggy).marked);
  }
  return found;
}

}  // namespace plsim::sim::testing
