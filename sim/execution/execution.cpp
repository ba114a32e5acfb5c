#include "sim/execution/execution.h"

#include <set>
#include <utility>

#include "ir/verifier_rules.h"
#include "sim/exec/program.h"
#include "sim/execution/boxes.h"
#include "sim/report/findings.h"

namespace plsim::sim {
namespace {

constexpr int64_t kNoSlot = -1;
constexpr Interval kAllElements{0, ir::kMaxElements};

std::span<const int64_t> numbers_of(const Command& command, size_t at_least) {
  ir::require(command.numbers.size() >= at_least, "a command lacks some of its numbers");
  return command.numbers;
}

Place place_of(const Command& command) {
  if (command.line.file.empty()) return {};
  return {.lines = {command.line}};
}

// Those of a loop's launches would soon take up all the numbers.
bool are_alike(const Culprit& a, const Culprit& b) {
  if (a.provenance.kernel != b.provenance.kernel ||
      a.provenance.place.lines != b.provenance.place.lines)
    return false;
  return !a.facts || (a.launch->record == b.launch->record &&
                      text_of(a.facts->elements) == text_of(b.facts->elements));
}

}  // namespace

bool Execution::obey(int device, const Command& command) {
  const std::lock_guard lock(mutex_);
  Ledger& ledger = ledgers_[device];
  const std::string_view verb = command.verb;
  const auto slot = [&]() -> ArrayPast& { return ledger.slots[numbers_of(command, 1)[0]]; };
  if (verb == "launch") {
    ledger.next_launch.assign(numbers_of(command, 2).begin(), command.numbers.end());
  } else if (verb == "move") {
    move(ledger, command.numbers);
  } else if (verb == "empty") {
    (slot() = {})
        .undefined.assign({0, numbers_of(command, 2)[1]},
                          std::make_shared<const Culprit>(Culprit{{.place = place_of(command)}}));
  } else if (verb == "slice" || verb == "update") {
    follow_box(ledger, command);
  } else if (verb == "unstack" || verb == "stack") {
    follow_scan(ledger, command);
  } else if (verb == "mask") {
    write_mask(slot(), command.mask_out);
  } else if (verb == "unmask") {
    read_mask(command.mask_in, slot() = {});
  } else if (verb == "use") {
    report_use(slot(), place_of(command), false);
    report_empty_parts(ledger, slot(), place_of(command));
  } else if (verb == "read") {
    report_read(ledger, slot(), place_of(command));
  } else if (verb == "end") {
    const bool semaphores_escape = numbers_of(command, 2)[1] != 0;
    if (!semaphores_escape) report_open_dmas(ledger.legacy);
    return ++ended_ == command.numbers[0];
  } else {
    throw BadInput("there is no command " + std::string(verb));
  }
  return false;
}

// All at once, as the arguments of a call are.
void Execution::move(Ledger& ledger, std::span<const int64_t> pairs) {
  std::vector<ArrayPast> moved;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2)
    moved.push_back(pairs[i] == kNoSlot ? ArrayPast() : ledger.slots[pairs[i]]);
  for (size_t i = 0; i < moved.size(); ++i) ledger.slots[pairs[2 * i + 1]] = std::move(moved[i]);
}

void Execution::follow_box(Ledger& ledger, const Command& command) {
  const size_t rank = command.indices.size();
  const std::span<const int64_t> numbers = numbers_of(command, 3 + 2 * rank);
  const auto shape = [&](size_t first) {
    return ir::Shape(numbers.begin() + first, numbers.begin() + first + rank);
  };
  Box box{shape(3), command.indices, shape(3 + rank)};
  for (size_t d = 0; d < rank; ++d)  // as XLA does
    box.start[d] = std::max<int64_t>(std::min(box.start[d], box.whole[d] - box.size[d]), 0);
  const UndefinedElements& whole = ledger.slots[numbers[1]].undefined;
  ArrayPast result{command.verb == "slice" ? cut_out(whole, box) : whole};
  if (command.verb == "update") paste(ledger.slots[numbers[2]].undefined, box, result.undefined);
  ledger.slots[numbers[0]] = std::move(result);
}

void Execution::follow_scan(Ledger& ledger, const Command& command) {
  const std::span<const int64_t> numbers = numbers_of(command, 5);
  const int64_t length = numbers[2], count = numbers[3];
  const int64_t step = ledger.counters[numbers[0]]++ % std::max<int64_t>(length, 1);
  const Box box{{length, count}, {numbers[4] != 0 ? length - 1 - step : step, 0}, {1, count}};
  const UndefinedElements& from = ledger.slots[numbers[1]].undefined;
  if (command.verb == "stack") return paste(from, box, ledger.slots[numbers[0]].undefined);
  ledger.slots[numbers[0]] = {cut_out(from, box)};
}

uint16_t Execution::number_of(const CulpritPtr& culprit) {
  auto known = std::ranges::find_if(culprits_, [&](const CulpritPtr& other) {
    return other == culprit || are_alike(*other, *culprit);
  });
  // Past the limit, elements are still undefined, but the wrong launch may get the blame.
  if (known == culprits_.end() && culprits_.size() == UINT16_MAX) return UINT16_MAX;
  if (known == culprits_.end()) known = culprits_.insert(known, culprit);
  return static_cast<uint16_t>(known - culprits_.begin() + 1);
}

void Execution::write_mask(const ArrayPast& past, std::span<uint16_t> mask) {
  std::ranges::fill(mask, 0);
  CulpritPtr last;
  uint16_t number = 0;
  past.undefined.for_each({0, std::ssize(mask)}, [&](Interval part, const CulpritPtr& culprit) {
    if (std::exchange(last, culprit) != culprit) number = number_of(culprit);
    std::fill(mask.begin() + part.begin, mask.begin() + part.end, number);
  });
}

void Execution::read_mask(std::span<const uint16_t> mask, ArrayPast& past) const {
  for (auto run = mask.begin(); run != mask.end();) {
    const auto end = std::find_if(run, mask.end(), [&](uint16_t next) { return next != *run; });
    ir::require(*run <= culprits_.size(), "a mask names no culprit");
    if (*run != 0)
      past.undefined.assign({run - mask.begin(), end - mask.begin()}, culprits_[*run - 1]);
    run = end;
  }
}

template <class Facts>
void Execution::report(const EarlierLaunch& launch, const Facts& facts) {
  if (!options_.check || options_.control->cancelled) return;
  Finding finding = Findings(launch.program->name, options_.warn).judge(facts);
  finding.schedule = launch.schedule;
  log_.amend(*launch.record, std::move(finding));
}

// What has been reported counts as defined from then on.
void Execution::report_use(ArrayPast& past, const std::optional<Place>& use, bool only_allowed) {
  std::set<const Culprit*> reported;
  UndefinedElements rest;
  past.undefined.for_each(kAllElements, [&](Interval part, const CulpritPtr& culprit) {
    if (!culprit->facts || (only_allowed && !culprit->is_allowed))
      return rest.assign(part, culprit);
    if (!reported.insert(culprit.get()).second) return;
    UndefinedOutput facts = *culprit->facts;
    facts.use = use;
    report(*culprit->launch, facts);
  });
  past.undefined = std::move(rest);
}

// It is no kernel's fault, so the last launch only lends it a place in the log.
void Execution::report_empty_parts(const Ledger& ledger, const ArrayPast& past, const Place& use) {
  CulpritPtr empty;
  past.undefined.for_each(kAllElements, [&](Interval, const CulpritPtr& each) { empty = each; });
  if (empty && ledger.legacy.self && !ledger.legacy.has_halted)
    report(*ledger.legacy.self, UsedEmptyArray{empty->provenance.place, use});
}

void Execution::report_read(const Ledger& ledger, const ArrayPast& past, const Place& read) {
  for (const ArrayPast::InFlight& access : past.in_flight) {
    const OpenDma& dma = *access.dma;
    if (access.kind == AccessKind::kWrite && !ledger.legacy.has_halted &&
        std::ranges::count(ledger.legacy.open_dmas, access.dma) > 0)
      report(*dma.launch, UseInFlight{access.name, {.lines = dma.start->source_lines()}, read});
  }
}

void Execution::report_open_dmas(const Legacy& legacy) {
  if (legacy.has_halted) return;
  for (const auto& dma : legacy.open_dmas) {
    report(*dma->launch,
           UnawaitedByProgram{dma->semaphore, dma->amount, {.lines = dma->start->source_lines()}});
  }
}

Legacy Execution::lend(int device, const std::shared_ptr<EarlierLaunch>& launch) {
  const std::lock_guard lock(mutex_);
  Ledger& ledger = ledgers_[device];
  const std::vector<int64_t>& numbers = ledger.next_launch;
  if (numbers.size() != 2 + 2 * launch->program->arrays.size()) return {};
  Legacy legacy = ledger.legacy;
  legacy.self = launch;
  ++legacy.number;
  legacy.is_dropped = numbers[0] != 0;
  legacy.has_unseen_order = numbers[1] != 0;
  for (size_t i = 2; i < numbers.size(); i += 2) {
    const bool is_input = legacy.arrays.size() < launch->program->signature.inputs.size();
    Legacy::Passage& array = legacy.arrays.emplace_back(Legacy::Passage{
        .is_followed = numbers[i] != kNoSlot, .is_used_whole = numbers[i + 1] != 0});
    if (!is_input || !array.is_followed) continue;
    report_use(ledger.slots[numbers[i]], std::nullopt, true);
    array.past = ledger.slots[numbers[i]];
  }
  return legacy;
}

void Execution::take_back(int device, Legacy legacy) {
  if (!legacy.is_in_program()) return;
  const std::lock_guard lock(mutex_);
  Ledger& ledger = ledgers_[device];
  const std::vector<int64_t> numbers = std::exchange(ledger.next_launch, {});
  const Program& program = *legacy.self->program;
  if (legacy.is_dropped) {
    if (program.signature.devices > 1) ledger.legacy.dropped_launch = program.name;
    return;
  }
  for (size_t i = 0; i < legacy.arrays.size(); ++i) {
    if (legacy.arrays[i].is_followed)
      ledger.slots[numbers[2 + 2 * i]] = std::move(legacy.arrays[i].past);
  }
  legacy.arrays.clear();
  ledger.legacy = std::move(legacy);
}

}  // namespace plsim::sim
