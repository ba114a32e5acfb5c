#include "sim/exec/entry.h"

#include "sim/exec/undefined_values.h"

namespace plsim::sim {
namespace {

// Every access that conflicts with `kind` must come after the epoch that this returns.
Knowledge announce_past(Run& run, Buffer& buffer, const EarlierLaunch* launch, AccessKind kind,
                        bool is_doubtful) {
  Timeline past = run.actors.new_timeline();
  const Site site{&(launch ? *launch->program : run.program).kernel,
                  {.device = buffer.device, .is_of_earlier_launch = launch != nullptr}};
  buffer.has_past = true;
  run.notify(&Observer::on_scope,
             ScopeChange{site, launch ? Boundary::kEarlierLaunch : Boundary::kLaunchEntry, buffer,
                         &past, kind, is_doubtful});
  return past.release();
}

// Calls visit(use, kind) for the array's last write, and for any read since.
template <class Visit>
void for_each_use(const ArrayPast& past, Visit visit) {
  if (past.last_write.launch) visit(past.last_write, AccessKind::kWrite);
  if (past.last_use.number > past.last_write.number) visit(past.last_use, AccessKind::kRead);
}

// With no barrier from the runtime, a peer needs a reason to think that memory is ready for it.
void guard_from_peers(Run& run, const Allocation& allocation, int device) {
  const Legacy& legacy = run.devices[device].legacy();
  Buffer& buffer = run.buffers.at(allocation, device, -1);
  const bool existed = allocation.index < run.program.signature.inputs.size();
  const bool is_skipped = run.entry() == Entry::kSkipped;
  const ArrayPast* past =
      existed && legacy.is_in_program() ? &legacy.arrays[allocation.index].past : nullptr;
  if (!past || !past->last_write.launch) {
    if (!existed || !is_skipped) return run.memory.hand_over_at(Boundary::kLaunchEntry, buffer);
    if (!past) return;
    // XLA has made it, at a time unknown. It is taken to be ready once the device has begun.
    run.horizons.grant(device, {}, announce_past(run, buffer, nullptr, AccessKind::kWrite, true));
  }
  for_each_use(*past, [&](const Use& use, AccessKind kind) {
    run.horizons.grant(device, use,
                       announce_past(run, buffer, use.launch.get(), kind, legacy.has_unseen_order));
  });
}

void guard_from_overlap(Run& run, int device) {
  const size_t inputs = run.program.signature.inputs.size();
  const Legacy& legacy = run.devices[device].legacy();
  // So that a trigger can tell whether it comes after a wait, even if no array has a past.
  run.overlap.earlier_launches = run.actors.new_timeline().release();
  for (size_t i = 0; i < legacy.arrays.size(); ++i) {
    const size_t array = run.program.arrays[i]->index;
    if (i >= inputs && array < inputs) continue;  // an aliased output, whose input has the past
    Buffer& buffer = *run.devices[device].buffers[array];
    const auto announce = [&](const EarlierLaunch& launch, AccessKind kind, bool is_doubtful) {
      run.overlap.earlier_launches.join(announce_past(run, buffer, &launch, kind, is_doubtful));
    };
    if (i >= inputs && legacy.early_trigger)
      announce(*legacy.early_trigger, AccessKind::kRead, true);
    for_each_use(legacy.arrays[i].past, [&](const Use& use, AccessKind kind) {
      if (use.number > legacy.ended_up_to) announce(*use.launch, kind, false);
    });
  }
}

void note_uses(const Run& run, Legacy& legacy) {
  const size_t inputs = run.program.signature.inputs.size();
  for (size_t i = 0; i < legacy.arrays.size(); ++i) {
    const size_t array = run.program.arrays[i]->index;
    ArrayPast& past = legacy.arrays[i].past;
    past.last_use = {legacy.self, legacy.number, array};
    if (i < inputs) continue;
    past.last_write = past.last_use;
    if (array < inputs) past.in_flight = legacy.arrays[array].past.in_flight;
  }
  const auto is_awaited = [&](const ArrayPast::InFlight& access) {
    return std::ranges::count(legacy.open_dmas, access.dma) == 0;
  };
  for (Legacy::Passage& array : legacy.arrays) std::erase_if(array.past.in_flight, is_awaited);
}

void bequeath(Run& run) {
  run.horizons.settle();
  run.lasting.bequeath();
  std::vector<Horizon> horizons;
  horizons.reserve(run.devices.size());
  for (Device& device : run.devices) horizons.push_back(run.horizons.of(device.host.release()));
  for (size_t index = 0; index < run.devices.size(); ++index) {
    Legacy& legacy = run.devices[index].legacy();
    legacy.horizon = std::move(horizons[index]);
    note_uses(run, legacy);
    const Overlap& overlap = run.overlap;
    if (!run.program.starts_early || (overlap.has_waited && !overlap.has_triggered_before_waiting))
      legacy.ended_up_to = legacy.number - 1;
    legacy.early_trigger = overlap.has_triggered ? legacy.self : nullptr;
  }
}

}  // namespace

void enter_devices(Run& run) {
  const Entry entry = run.entry();
  run.horizons.begin();
  for (Device& device : run.devices) {
    for (const auto& buffer : device.buffers) {
      for (size_t i = 0; buffer && i < buffer->handles.size(); ++i) {
        const int32_t handle = buffer->handles[i];
        if (handle == 0) continue;
        run.lasting.add(buffer->semaphores[i], LastingKey::of_handle(handle),
                        device.state.handles.of(handle));
      }
    }
  }
  for (const auto& engine : run.engines) engine->start();
  for (int index = 0; index < std::ssize(run.devices); ++index) {
    for (const Allocation& allocation : run.program.allocations) {
      if (entry != Entry::kBarrier && run.devices.size() > 1 && !allocation.outlives_launch &&
          allocation.owner == Allocation::Owner::kDevice)
        guard_from_peers(run, allocation, index);
    }
    // The runtime's barrier is a kernel of its own, which waits for the launch before it.
    if (run.program.starts_early && run.devices.size() == 1) guard_from_overlap(run, index);
  }
  run.lasting.resume_accesses();
  run.lasting.resume_counts();

  Knowledge everyone;
  for (Device& device : run.devices) {
    device.entry = device.host.release();
    everyone.join(device.entry);
  }
  for (Device& device : run.devices) {
    if (entry == Entry::kBarrier) device.entry = everyone;
  }
  for (Thread* thread : run.actors.live_threads())
    thread->timeline.acquire(run.devices[thread->agent.device].entry);
}

void leave_devices(Run& run) {
  for (Device& device : run.devices) {
    for (const auto& buffer : device.buffers) {
      if (buffer && buffer->data) run.memory.hand_over_at(Boundary::kLaunchExit, *buffer);
    }
    judge_outputs(run, device);
  }
  if (run.devices[0].legacy().is_in_program()) bequeath(run);
}

}  // namespace plsim::sim
