#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sim/memory/interval_map.h"
#include "sim/report/facts.h"
#include "sim/report/launch_record.h"

// What the launches of one traced JAX program leave to those that follow them. It holds no clock
// and no buffer, since those last for one run.
namespace plsim::sim {

struct Program;

// For the findings that show only after a launch has ended.
struct EarlierLaunch {
  std::shared_ptr<const Program> program;
  std::string schedule;
  const LaunchRecord* record = nullptr;
};

// How far into each device's launches something is known to come after.
class Horizon {
 public:
  // Each device counts its own launches, from 1.
  struct Sight {
    int64_t launch = 0;   // its entry is known, and so all of the launches before it
    uint64_t arrays = 0;  // bit i: so are all accesses to that launch's array i
  };

  Sight of(int device) const { return device < std::ssize(sights_) ? sights_[device] : Sight(); }
  void raise(int device, Sight sight);
  void join(const Horizon& other);

 private:
  std::vector<Sight> sights_;  // by the device's number in the mesh
};

// A launch's use of an array.
struct Use {
  static constexpr size_t kMaxArrays = 64;  // later ones count as known once the launch's entry is

  bool is_within(Horizon::Sight sight) const {
    return sight.launch > number ||
           (sight.launch == number && (array >= kMaxArrays || (sight.arrays >> array) % 2 != 0));
  }

  std::shared_ptr<const EarlierLaunch> launch;  // null if there has been none
  int64_t number = 0;
  size_t array = 0;
};

// Why some elements of an array are undefined.
struct Culprit {
  Provenance provenance;
  // The rest is absent for lax.empty, whose elements are no kernel's fault.
  std::shared_ptr<const EarlierLaunch> launch;
  std::optional<UndefinedOutput> facts;
  bool is_allowed = false;  // by a rule
};

// Names a semaphore that outlives launches: a collective id and a core or cell, or else a handle.
struct LastingKey {
  // Each subcore has a semaphore of its own behind a handle.
  static LastingKey of_handle(int32_t handle, int subcore = 0) { return {handle, -1 - subcore}; }
  bool is_handle() const { return index < 0; }
  auto operator<=>(const LastingKey&) const = default;

  int64_t id;
  int index;
};

// One end of a DMA that the launch which started it has not awaited.
struct OpenDma {
  std::shared_ptr<const EarlierLaunch> launch;
  const ir::Operation* start;
  LastingKey key;
  Cell semaphore;
  int64_t amount;
  Horizon issuer;
  bool has_target;  // on this device
};

struct ArrayPast {
  struct InFlight {
    std::shared_ptr<const OpenDma> dma;
    AccessKind kind;
    std::vector<Interval> bytes;
    std::string name;  // of the array, in the launch that started the DMA
  };

  IntervalMap<std::shared_ptr<const Culprit>> undefined;  // by element
  Use last_write, last_use;
  std::vector<InFlight> in_flight;  // some may have been awaited since
};

// An access to a peer that only the peer's signal on the barrier semaphore puts after its entry.
struct Opening {
  int peer;
  int64_t peers_launch;
  int64_t amount;  // of that signal
  std::string reached;
  Place wait, access;
};

// Of one device.
struct Legacy {
  struct Signal {
    int64_t amount;
    Horizon sender;
  };

  // What the program does with one of the launch's arrays.
  struct Passage {
    ArrayPast past;
    bool is_followed = false;  // its past is wanted after the launch
    bool is_used_whole = true;
  };

  // False for a launch that stands alone, such as that of a golden file.
  bool is_in_program() const { return self != nullptr; }

  // These four are of the present launch.
  std::shared_ptr<EarlierLaunch> self;
  int64_t number = 0;
  std::vector<Passage> arrays;  // its inputs, then its outputs
  bool is_dropped = false;      // by XLA, so that it leaves nothing

  bool has_unseen_order = false;  // the program has collectives of XLA's
  bool has_halted = false;
  Horizon horizon;
  std::vector<std::shared_ptr<const OpenDma>> open_dmas;
  std::map<LastingKey, std::vector<Signal>> untaken_signals;
  std::map<LastingKey, std::vector<Opening>> openings;
  std::string dropped_launch;  // the name of the last one that communicates

  // Of a GPU's launches that overlap: up to which all have ended before the next one starts, and
  // the last one if it has called griddepcontrol_launch_dependents.
  int64_t ended_up_to = 0;
  std::shared_ptr<const EarlierLaunch> early_trigger;
};

}  // namespace plsim::sim
