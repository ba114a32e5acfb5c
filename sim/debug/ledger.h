#pragma once

#include <deque>

#include "sim/trace/replay.h"
#include "sim/trace/snapshot.h"

// The values of a launch, each with what it was made of.
namespace plsim::sim::debug {

inline constexpr int64_t kNoEntry = -1;

// One output of one entry.
struct Maker {
  int64_t entry = kNoEntry;
  size_t output = 0;

  bool operator==(const Maker&) const = default;
};

// Where in a buffer the elements of a value are.
struct Placement {
  std::optional<int64_t> address_of(int64_t element) const;
  std::optional<int64_t> element_at(int64_t address) const;

  const Allocation* allocation;
  std::optional<int> device;  // if the launch has several
  int element_bytes;
  std::vector<Stripe> stripes;
  std::vector<std::pair<Interval, Maker>> writers;  // of an input: who wrote these bytes last
};

// An operand or a result, in registers or in memory.
struct Datum {
  trace::Snapshot value;
  const ir::Value* name = nullptr;  // in registers
  Maker maker;                      // of an operand in registers
  std::optional<Placement> memory;
  bool is_updated = false;  // it is what an output held before
};

// One op that has given results or written memory, or one landing.
struct LedgerEntry {
  const ir::Operation* op;
  Place place;
  Via via = Via::kThread;
  std::vector<Datum> inputs, outputs;
};

// Every replay numbers the entries alike. Keeping all would take too much memory, so it keeps a
// stretch, and replays the launch when it is asked for an entry outside that.
class Ledger {
 public:
  Ledger(const trace::Recording& recording, trace::Poll poll);

  // Each of these two takes a replay. The first gives the launch's outputs, device by device.
  std::vector<Datum> outputs();
  // A whole buffer, just before `step`.
  std::optional<Datum> contents(size_t buffer, int32_t step);

  bool has_at_hand(int64_t number) const;
  // Null once it has replayed too often.
  std::shared_ptr<const LedgerEntry> entry(int64_t number);

  const semantics::Chip& chip() const { return recording_.program->chip; }

  // About how many bytes it keeps.
  int64_t room = int64_t{256} << 20;

 private:
  class Keeper;

  const trace::Recording& recording_;
  const trace::LineTable table_;
  const trace::Poll poll_;
  std::vector<int64_t> marks_;  // entries at which stretches may begin
  int64_t first_ = 0;
  std::deque<std::shared_ptr<const LedgerEntry>> entries_;
  int replays_ = 0;
};

}  // namespace plsim::sim::debug
