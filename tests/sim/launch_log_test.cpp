#include "sim/report/launch_log.h"

#include "sim/report/render.h"
#include "testing.h"

namespace plsim::sim {
namespace {

std::string names_in(LaunchLog& log) {
  log.settle();
  std::string names;
  for (const LaunchRecord* launch : log.launches())
    names += launch->name + std::to_string(launch->devices[0]) + " ";
  return names;
}

TEST_CASE("the order of launches does not depend on which device is faster") {
  const int fast = GENERATE(0, 1), slow = 1 - fast;
  LaunchLog log;
  log.add({.name = "alone", .devices = {0}}, 0);
  log.settle();
  for (const int device : {fast, slow}) {
    log.add({.name = "a", .devices = {device}}, 0);
    log.add({.name = "b", .devices = {device}}, 0);
  }
  log.add({.name = "both", .devices = {0, 1}}, 0);
  for (const int device : {fast, slow}) log.add({.name = "c", .devices = {device}}, 0);
  CHECK(names_in(log) == "alone0 a0 a1 b0 b1 both0 c0 c1 ");
}

TEST_CASE("launches with the same findings come to share a record, and a new finding is kept") {
  LaunchLog log;
  const auto add = [&](uint64_t number, const std::string& buffer) {
    Finding finding{{.message = "at " + std::to_string(number)}};
    finding.buffer = buffer;
    log.add({.devices = {0}, .findings = {finding}}, number);
  };
  for (uint64_t number = 0; number < 5000; ++number) add(number, "x");
  add(5000, "y");
  log.settle();
  CHECK(log.size() == 5001);
  CHECK(log.records().size() == LaunchLog::kLaunchesWithOwnFindings + 2);
  CHECK(log.launches()[99]->findings[0].message == "at 99");
  CHECK(log.launches().back()->findings[0].buffer == "y");
}

TEST_CASE("text that could steer a terminal is shown as pictures of the same width") {
  CHECK(printable("a\x1b[2J\r\x7f\u009b\t\n\u00a0é") == "a␛[2J␍\uFFFD\uFFFD\t\n\u00a0é");
}

}  // namespace
}  // namespace plsim::sim
