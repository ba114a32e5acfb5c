#pragma once

#include <mutex>
#include <span>

#include "sim/exec/legacy.h"
#include "sim/exec/options.h"
#include "sim/report/launch_log.h"

namespace plsim::sim {

// A step that the front end has put between the ops of a traced program, so that what is known of
// an array goes wherever the array goes. docs/programs.md lists the verbs and their numbers.
struct Command {
  std::string_view verb;
  std::span<const int64_t> numbers;
  ir::SourceLine line;
  std::vector<int64_t> indices;  // that only the run can tell
  // For each element, zero or the number of a culprit.
  std::span<const uint16_t> mask_in;
  std::span<uint16_t> mask_out;
};

// One run of a traced JAX program, on all its devices. Any host thread may call it.
class Execution {
 public:
  Execution(LaunchLog& log, const Options& options) : log_(log), options_(options) {}

  // Returns whether the last device has ended. Throws BadInput for a malformed command.
  bool obey(int device, const Command& command);

  // For the device's next launch. It stands alone unless a command has announced it.
  Legacy lend(int device, const std::shared_ptr<EarlierLaunch>& launch);
  void take_back(int device, Legacy legacy);

 private:
  using CulpritPtr = std::shared_ptr<const Culprit>;

  struct Ledger {
    Legacy legacy;
    std::map<int64_t, ArrayPast> slots;
    std::map<int64_t, int64_t> counters;  // of the steps of scans
    std::vector<int64_t> next_launch;     // the numbers of its command
  };

  static void move(Ledger& ledger, std::span<const int64_t> pairs);
  static void follow_box(Ledger& ledger, const Command& command);
  static void follow_scan(Ledger& ledger, const Command& command);
  void write_mask(const ArrayPast& past, std::span<uint16_t> mask);
  void read_mask(std::span<const uint16_t> mask, ArrayPast& past) const;
  uint16_t number_of(const CulpritPtr& culprit);

  void report_use(ArrayPast& past, const std::optional<Place>& use, bool only_allowed);
  void report_empty_parts(const Ledger& ledger, const ArrayPast& past, const Place& use);
  void report_read(const Ledger& ledger, const ArrayPast& past, const Place& read);
  void report_open_dmas(const Legacy& legacy);
  template <class Facts>
  void report(const EarlierLaunch& launch, const Facts& facts);

  LaunchLog& log_;
  const Options& options_;
  std::mutex mutex_;
  std::map<int, Ledger> ledgers_;     // by device
  std::vector<CulpritPtr> culprits_;  // by their numbers in masks, less one
  int64_t ended_ = 0;
};

}  // namespace plsim::sim
