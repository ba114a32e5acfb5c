#include "sim/exec/run.h"

#include <fmt/format.h>

#include "sim/exec/undefined_values.h"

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
  for (const Part& part : program.parts) engines.push_back(part.make_engine(*this));
  enter_devices();
  actors.run_to_end();
  for (const auto& engine : engines) engine->finish();
  leave_devices();
}

void Run::look_up() const {
  constexpr size_t kMaxPrinted = size_t{256} << 20;
  if (tally.printed.size() > kMaxPrinted) throw Unsupported("the launch prints more than 256 MiB");
  control_.ops = tally.counters.ops;
  control_.grid_steps = tally.counters.grid_steps;
}

void Run::enter_devices() {
  const Entry entry = program.signature.entry;
  for (int index = 0; index < std::ssize(devices); ++index) {
    for (const Allocation& allocation : program.allocations) {
      if (entry == Entry::kBarrier || devices.size() == 1 || allocation.outlives_launch) continue;
      const bool existed = allocation.index < program.signature.inputs.size();
      if (allocation.owner == Allocation::Owner::kDevice && !(existed && entry == Entry::kSkipped))
        memory.hand_over_at(Boundary::kLaunchEntry, buffers.at(allocation, index, -1));
    }
  }
  for (const auto& engine : engines) engine->start();
  Knowledge everyone;
  for (Device& device : devices) {
    device.entry = device.host.release();
    everyone.join(device.entry);
  }
  for (Device& device : devices) {
    if (entry == Entry::kBarrier) device.entry = everyone;
  }
  for (Thread* thread : actors.live_threads())
    thread->timeline.acquire(devices[thread->agent.device].entry);
}

void Run::leave_devices() {
  for (Device& device : devices) {
    for (const auto& buffer : device.buffers) {
      if (buffer && buffer->data) memory.hand_over_at(Boundary::kLaunchExit, *buffer);
    }
    for (const Allocation* output : program.outputs())
      report_undefined_output(*this, *device.buffers[output->index]);
  }
}

Place Run::place(const Site& site) const {
  std::string who = engines[site.agent.part]->describe(site.agent);
  if (devices.size() > 1 || devices[0].id != 0) {
    who = fmt::format("device {}{}{}", devices[site.agent.device].id, who.empty() ? "" : ", ", who);
  }
  return {std::move(who), (site.op ? site.op : &program.kernel)->source_lines(), site.agent};
}

std::optional<int> Run::device_of(const Buffer& buffer) const {
  return devices.size() > 1 ? std::optional(devices[buffer.device].id) : std::nullopt;
}

}  // namespace plsim::sim
