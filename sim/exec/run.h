#pragma once

#include <atomic>
#include <list>
#include <map>
#include <unordered_set>
#include <utility>

#include "sim/exec/memory_system.h"
#include "sim/exec/thread.h"
#include "sim/options.h"
#include "sim/report/launch_record.h"

namespace plsim::sim {

// Thrown to end a run at a finding that it cannot go on from.
struct Halt {};

// What a device keeps from one launch to the next.
struct DeviceState {
  std::map<std::pair<int64_t, int>, int64_t> barrier_counts;  // by collective id, and core or cell
  std::map<int32_t, int64_t> handle_counts;                   // semaphores that were outputs
  int32_t last_handle = 0;
  std::map<std::string, uint64_t> launches;  // how many, by the kernel's name
};

// One device's part in a run.
struct Device {
  int id;  // in the mesh
  DeviceState& state;
  Timeline host;    // stands for what XLA does before and after the kernel
  Knowledge entry;  // what its threads know when they start
  std::vector<std::unique_ptr<Buffer>> buffers;  // by allocation, where the device is the owner
};

// What differs between a TPU and a GPU.
class Engine {
 public:
  virtual ~Engine() = default;

  // Makes the first actors, and the buffers that peers may reach before those run.
  virtual void start() = 0;
  virtual void finish() = 0;
  virtual Buffer& unit_buffer(const Allocation& allocation, int device, int unit) = 0;
  // Without the device: "core 1, grid step (0, 3)".
  virtual std::string describe(const Agent& agent) const = 0;
  // The agent's TPU grid step or GPU block; empty if it is in none.
  virtual ir::Shape grid_index(const Agent& agent) const = 0;
  // Adds what only the engine knows to the report of a deadlock.
  virtual void explain_deadlock(Finding& /*finding*/) const {}
};

// A copy or a wgmma in flight.
class Transfer final : public Actor {
 public:
  Transfer(uint64_t id, const Site& site, std::function<void()> land)
      : Actor(id, true), site(site), land_(std::move(land)) {}

  void advance() override { land_(); }

  const Site site;
  std::list<Transfer>::iterator position;

 private:
  std::function<void()> land_;
};

// One launch under one schedule, on all the devices that take part.
class Run {
 public:
  Run(const Program& program, const Options& options, Scheduler& scheduler, Findings& findings,
      const std::atomic<bool>& cancelled);

  // Throws Halt if the launch cannot end.
  void execute();

  template <class Event, class... Arguments>
  void notify(Event event, const Arguments&... arguments) {
    for (const auto& observer : observers) ((*observer).*event)(arguments...);
  }
  Place place(const Site& site, std::string what) const;

  std::unique_ptr<Buffer> make_buffer(const Allocation& allocation, int device, int unit,
                                      std::byte* storage = nullptr);
  Buffer& buffer(const Allocation& allocation, int device, int unit);
  // The same view of the buffer that another device, or another core or block, has.
  View moved(View view, int device, int unit);
  // Halts if the mesh has no such device or core.
  int checked_index(const Thread& thread, int64_t index, size_t count, std::string_view noun);

  Timeline new_timeline() { return Timeline(timelines_++); }
  // It can land at once, unless it is `held` until set_ready.
  Transfer& start_transfer(Thread& issuer, std::function<void()> land, bool held = false);
  void set_ready(Actor& actor, bool is_ready) { ready_.set(actor, is_ready); }
  // Call after changing a gate's level.
  void changed(Gate& gate);
  size_t choose(Choice choice, size_t options);
  // Whatever can go on for long calls this at each step. It halts a run that was cancelled.
  void heartbeat() {
    if (cancelled_.load(std::memory_order_relaxed)) throw Halt();
    if (++heartbeats_ % kHeartbeatsPerLook == 0) look_up();
  }
  // Counts host memory against the limit; `bytes` is negative when it is given back.
  void take_memory(int64_t bytes);

  // For Thread.
  std::unique_ptr<Frame> take_frame();
  void enlist(Thread& thread);
  void park(Thread& thread);
  void retire(Thread& thread, std::unique_ptr<Frame> frame);

  // Counts the changes to gates.
  uint64_t version() const { return version_; }
  std::vector<const Thread*> live_threads() const { return {live_.begin(), live_.end()}; }
  uint32_t fingerprint() const { return static_cast<uint32_t>(fingerprint_); }

  const Program& program;
  const Options& options;
  Scheduler& scheduler;
  Findings& findings;
  std::vector<std::unique_ptr<Observer>> observers;
  Follower* follower = nullptr;                   // one of the observers
  const Instruction* code = program.code.data();  // a follower puts its own in between
  std::vector<Device> devices;
  MemorySystem memory;
  Counters counters;
  std::vector<uint8_t> executed;                             // by instruction
  std::unordered_set<const ir::Operation*> order_dependent;  // multimem sums that were not exact
  std::string printed;
  std::unique_ptr<Engine> engine;

 private:
  static constexpr uint64_t kHeartbeatsPerLook = 64;

  void look_up() const;
  void enter_devices();
  void leave_devices();
  void take_turn();
  void wake_pollers();
  bool pollers_are_stuck() const;

  const std::atomic<bool>& cancelled_;
  Ready ready_;
  std::list<Transfer> transfers_;
  std::unordered_set<Thread*> live_;
  std::vector<Thread*> pollers_;
  std::vector<std::unique_ptr<Frame>> spare_frames_;
  Actor* last_thread_ = nullptr;
  uint32_t timelines_ = 0;
  size_t buffers_made_ = 0;
  int64_t bytes_taken_ = 0;
  uint64_t heartbeats_ = 0;
  uint64_t turns_ = 0;
  uint64_t version_ = 1;
  uint64_t fingerprint_ = 0;
};

// A polling thread's idleness at which it counts as stuck.
inline constexpr int64_t kMaxIdleness = 1'000'000;
// A loop that carries the same values again is almost surely stuck, so it gives up sooner.
inline constexpr int64_t kIdlenessOfARepeat = 1000;

}  // namespace plsim::sim
