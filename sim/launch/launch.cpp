#include "sim/launch/launch.h"

#include <fmt/format.h>

#include <set>

#include "sim/checks/checkers.h"
#include "sim/float_mode.h"
#include "sim/launch/op_counter.h"
#include "sim/launch/profile.h"
#include "sim/launch/shares.h"
#include "sim/launch/traffic.h"
#include "sim/schedule/explorer.h"

namespace plsim::sim {
namespace {

// After the first schedule, the policies take turns, each time with a new seed.
constexpr Policy kRotation[] = {Policy::kRandom, Policy::kLatest, Policy::kEarliest,
                                Policy::kPriority};

std::vector<FidelityNote> fidelity_of(const Run& run) {
  std::vector<FidelityNote> notes;
  std::set<const ir::Operation*> seen;
  std::set<std::tuple<std::string, std::string, int, std::string>> listed;
  for (size_t i = 0; i < run.tally.executed.size(); ++i) {
    if (run.tally.executed[i] == 0) continue;
    const ir::Operation& op = *run.program.code[i].op;
    const ir::OpInfo& row = ir::info(op.code);
    const bool is_unspecified = run.tally.unspecified.contains(&op);
    const bool adds = row.effects.writes != 0 && op.int_or("add", 0) != 0;
    if ((row.numerics == ir::Numerics::kExact && !is_unspecified && !adds) ||
        !seen.insert(&op).second)
      continue;
    FidelityNote note{op.name, semantics::fidelity(run.program.chip, op, is_unspecified)};
    if (note.fidelity.label == semantics::Label::kExact) continue;
    note.lines = op.source_lines();
    const ir::SourceLine at = note.lines.empty() ? ir::SourceLine() : note.lines[0];
    if (listed.emplace(op.name, at.file, at.line, note.fidelity.evidence).second)
      notes.push_back(std::move(note));
  }
  return notes;
}

// Names a launch in a way that lasts while the kernel is edited, so that a replay can tell at that
// very launch that it no longer fits.
Schedule identify(const Program& program, int device, uint64_t number) {
  uint64_t hash = device;
  for (char c : program.name) hash = mix(hash, static_cast<uint8_t>(c));
  return {.kernel = static_cast<uint32_t>(hash), .launch = number};
}

class Launch {
 public:
  Launch(const Program& program, const Options& options, std::span<const Call> calls,
         std::vector<DeviceState>& states, uint64_t number, LaunchRecord& record)
      : program_(program),
        options_(options),
        calls_(calls),
        states_(states),
        states_before_(states),
        identity_(identify(program, calls[0].device, number)),
        record_(record),
        findings_(program.name, options.warn) {}

  ~Launch() {
    for (const Outputs& outputs : first_outputs_) outputs.deliver();
    record_.findings = findings_.take();
  }

  void run_all() {
    for (const Call& call : calls_) check_call(program_, call);
    const std::optional<Schedule>& asked = options_.replay;
    if (asked && asked->kernel == identity_.kernel && asked->launch == identity_.launch)
      return replay(*asked);
    if (options_.schedules == Options::kAllSchedules) return explore();
    if (options_.schedules == 1 && calls_.size() == 1 && run_in_shares()) return;
    for (int64_t i = 0; i < options_.schedules && goes_on(); ++i) {
      Schedule schedule{.policy = i == 0 ? options_.policy : kRotation[i % std::size(kRotation)],
                        .seed = i == 0 ? options_.seed : mix(options_.seed, i) % 1'000'000,
                        .is_lazy = true};
      schedule.fingerprint = run(*schedule.make_scheduler());
      schedule.is_lazy = was_lazy_;
      conclude(schedule);
      ++record_.schedules;
    }
  }

 private:
  bool goes_on() const { return !findings_.has_error() && !options_.control->cancelled; }

  bool run_in_shares() {
    const int shares = SharedRun::shares_for(program_);
    if (shares < 2) return false;
    SharedRun shared(program_, options_, calls_[0], states_before_[0], shares);
    Run* run = shared.execute();
    if (!run) return false;
    first_outputs_.emplace_back(program_, run->devices[0], calls_[0]);
    states_[0] = run->devices[0].state;
    keep_tally(*run);
    record_.schedules = 1;
    return true;
  }

  void keep_tally(Run& run) {
    record_.leaves_undefined = run.tally.leaves_undefined;
    record_.counters = run.tally.counters;
    record_.fidelity = fidelity_of(run);
    record_.printed = std::move(run.tally.printed);
    if (options_.profile) options_.profile->add(program_, run.tally.by_op);
  }

  void replay(const Schedule& schedule) {
    try {
      record_.replayed = run(*schedule.make_scheduler()) == schedule.fingerprint;
    } catch (const PathDoesNotFit&) {
      record_.replayed = false;
    }
    conclude(schedule);
    record_.schedules = 1;
    if (record_.replayed) return;
    findings_.take();  // they are not those that the user asked to see again
    throw BadInput(fmt::format(
        "the schedule {} no longer fits `{}`: the kernel, its inputs, the devices or the settings "
        "differ from those that it was recorded with",
        schedule.to_string(), program_.name));
  }

  void explore() {
    Explorer explorer;
    bool has_more = true;
    for (int64_t runs = 0; has_more && runs < options_.exhaustive_limit; ++runs) {
      Schedule schedule{.policy = Policy::kPath, .fingerprint = run(explorer)};
      schedule.path = explorer.path();
      while (!schedule.path.empty() && schedule.path.back() == 0) schedule.path.pop_back();
      conclude(schedule);
      record_.schedules += explorer.was_redundant() ? 0 : 1;
      if (!goes_on()) return;
      has_more = explorer.is_thorough() && explorer.next_run();
    }
    record_.exhaustive = !has_more && explorer.is_thorough();
    if (!record_.exhaustive) report_unfinished_search(explorer.is_thorough());
  }

  void report_unfinished_search(bool hit_limit) {
    findings_.report({this}, [&] {
      return UnfinishedSearch{hit_limit,
                              hit_limit ? record_.schedules : int64_t{Explorer::kMaxMoves},
                              {.lines = program_.kernel.source_lines()}};
    });
    findings_.stamp(first_schedule_);
  }

  void conclude(Schedule schedule) {
    schedule.kernel = identity_.kernel;
    schedule.launch = identity_.launch;
    findings_.stamp(schedule.to_string());
    if (!first_schedule_.empty()) return;
    first_schedule_ = schedule.to_string();
    if (const auto& self = states_before_[0].legacy.self) self->schedule = first_schedule_;
  }

  uint32_t run(Scheduler& scheduler) {
    const bool is_first = first_schedule_.empty();
    std::vector<DeviceState> states = states_before_;
    Run run(program_, options_, scheduler, findings_);
    // Later schedules start from the same inputs.
    const InPlace in_place = !is_first                 ? InPlace::kNothing
                             : options_.schedules == 1 ? InPlace::kAllOutputs
                                                       : InPlace::kUnaliasedOutputs;
    for (size_t i = 0; i < calls_.size(); ++i) attach_device(run, calls_[i], states[i], in_place);
    attach_checkers(run);
    if (is_first) run.attach(traffic_counter(run));
    if (is_first && options_.profile) count_ops(run);
    std::vector<Outputs> later_outputs;
    const auto finish = [&] {
      for (size_t i = 0; i < calls_.size(); ++i)
        (is_first ? first_outputs_ : later_outputs)
            .emplace_back(program_, run.devices[i], calls_[i]);
    };
    try {
      run.execute();
    } catch (const Halt&) {
      // The finding that ended the run has been reported.
      for (DeviceState& state : states) state.legacy.has_halted = true;
    } catch (...) {
      finish();
      throw;
    }
    finish();
    was_lazy_ = run.actors.has_been_lazy();
    if (is_first) {
      states_ = states;
      keep_tally(run);
    }
    for (size_t i = 0; i < later_outputs.size() && goes_on(); ++i)
      compare(run, first_outputs_[i], later_outputs[i]);
    return run.actors.fingerprint() ^ program_.hash;
  }

  void compare(const Run& run, const Outputs& first, const Outputs& later) {
    for (size_t i = 0; i < program_.outputs().size(); ++i) {
      const std::optional<ElementSet> elements = later.differences(i, first);
      if (!elements) continue;
      const Buffer& buffer = later.buffer(i);
      findings_.report({&buffer.allocation}, [&] {
        return DifferentOutputs{elements->summary(std::nullopt), first_schedule_,
                                run.place({&program_.kernel, {.device = buffer.device}})};
      });
    }
  }

  const Program& program_;
  const Options& options_;
  std::span<const Call> calls_;
  std::vector<DeviceState>& states_;
  const std::vector<DeviceState> states_before_;
  const Schedule identity_;
  LaunchRecord& record_;
  Findings findings_;
  std::vector<Outputs> first_outputs_;  // by device
  std::string first_schedule_;
  bool was_lazy_ = false;  // the last run
};

}  // namespace

void launch(const Program& program, const Options& options, std::span<const Call> calls,
            std::vector<DeviceState>& states, uint64_t number, LaunchRecord& record) {
  const IeeeFloatMode float_mode;
  Launch(program, options, calls, states, number, record).run_all();
}

}  // namespace plsim::sim
