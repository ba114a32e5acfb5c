#include "sim/exec/run.h"

#include <fmt/format.h>

#include "sim/exec/entry.h"

namespace plsim::sim {

Run::Run(const Program& program, const Options& options, Scheduler& scheduler, Findings& findings)
    : program(program),
      options(options),
      findings(findings),
      tally{.executed = std::vector<uint8_t>(program.code.size())},
      buffers(*this),
      memory(*this),
      actors(*this, scheduler),
      control_(*options.control) {}

void Run::attach(std::unique_ptr<Observer> observer) {
  observers_.push_back(owned_observers_.emplace_back(std::move(observer)).get());
}

void Run::follow(Follower& observer, const Instruction* instructions) {
  observers_.push_back(follower = &observer);
  code = instructions;
}

void Run::execute() {
  execute_threads();
  leave_devices(*this);
}

void Run::execute_threads() {
  for (const Part& part : program.parts) engines.push_back(part.make_engine(*this));
  if (devices[0].legacy().is_in_program()) {
    if (devices.size() > 1) observers_.push_back(&horizons);
    if (program.uses_device_state) observers_.push_back(&lasting);
  }
  enter_devices(*this);
  actors.run_to_end();
  for (const auto& engine : engines) engine->finish();
}

void Run::look_up() const {
  constexpr size_t kMaxPrinted = size_t{256} << 20;
  if (tally.printed.size() > kMaxPrinted) throw Unsupported("the launch prints more than 256 MiB");
  if (share && (share->all.has_failed || findings.size() > 0)) throw Halt();
  if (share && share->index > 0) return;
  const int shares = share ? share->all.count : 1;
  control_.ops = tally.counters.ops * shares;
  control_.grid_steps = tally.counters.grid_steps * shares;
}

Entry Run::entry() const {
  const Signature& signature = program.signature;
  return signature.has_doubtful_barrier && options.strict ? Entry::kSkipped : signature.entry;
}

Place Run::place(const Site& site) const {
  std::string who = site.agent.is_of_earlier_launch
                        ? "an earlier launch"
                        : engines[site.agent.part]->describe(site.agent);
  if (devices.size() > 1 || devices[0].id != 0) {
    who = fmt::format("device {}{}{}", devices[site.agent.device].id, who.empty() ? "" : ", ", who);
  }
  return {std::move(who), (site.op ? site.op : &program.kernel)->source_lines(), site.agent};
}

std::optional<int> Run::device_of(const Buffer& buffer) const {
  return devices.size() > 1 ? std::optional(devices[buffer.device].id) : std::nullopt;
}

}  // namespace plsim::sim
