#include <set>

#include "sim/checks/checkers.h"

// Devices can be in different launches at once. plsim runs a launch on all of them together, so it
// works out from the clocks whether a later launch's signal could have come in time for this one.
namespace plsim::sim {
namespace {

class SharedBarrierChecker final : public Observer {
 public:
  explicit SharedBarrierChecker(Run& run) : run_(run), devices_(run.devices.size()) {}

  void on_release(const Synchronisation& release) override {
    const LastingKey* key = barrier_key(release.gate);
    if (!key || !release.timeline) return;
    const int owner = release.gate.buffer->device;
    check_earlier_launches(release, *key, owner);
    Epoch epoch = release.timeline->now();
    --epoch.time;  // which the signal has ended
    if (devices_[owner].signals.size() < kMaxSignals)
      devices_[owner].signals.push_back(
          {release.site.agent.device, epoch, release.amount, *key, *release.timeline});
  }

  void on_acquire(const Synchronisation& acquire) override {
    if (barrier_key(acquire.gate)) devices_[acquire.site.agent.device].last_wait = acquire.site;
  }

  void on_access(const Access& access) override {
    const Buffer& buffer = *access.view.buffer;
    const int device = access.site.agent.device;
    if (buffer.device == device || buffer.allocation.outlives_launch || was_ready_before(buffer))
      return;
    if (devices_[device].reached.insert(buffer.device).second) note_first_access(access);
  }

 private:
  // A barrier has a signal or two from each peer.
  static constexpr size_t kMaxSignals = 4096;

  struct Signal {
    int sender;
    Epoch epoch;
    int64_t amount;
    LastingKey key;
    Timeline timeline;
  };

  struct DeviceLog {
    std::vector<Signal> signals;  // to its barrier semaphore
    Site last_wait;
    std::set<int> reached;  // the peers whose memory it has accessed
  };

  const LastingKey* barrier_key(const Gate& gate) const {
    const LastingKey* key = run_.lasting.key_of(gate);
    return key && !key->is_handle() ? key : nullptr;
  }

  bool was_ready_before(const Buffer& buffer) const {
    return buffer.allocation.index < run_.program.signature.inputs.size() &&
           run_.devices[buffer.device]
               .legacy()
               .arrays[buffer.allocation.index]
               .past.last_write.launch;
  }

  void note_first_access(const Access& access) {
    const int device = access.site.agent.device, peer = access.view.buffer->device;
    const DeviceLog& log = devices_[device];
    const Signal* proof = nullptr;
    for (const Signal& signal : log.signals) {
      if (!access.timeline.knows(signal.epoch) || !run_.horizons.knows_entry(signal.timeline, peer))
        continue;
      if (proof || signal.sender != peer) return;  // it has more than one
      proof = &signal;
    }
    if (!proof || !log.last_wait.op ||
        access.timeline.knows(Epoch{proof->epoch.thread, proof->epoch.time + 1}))
      return;
    const auto earlier = [&](Site site) {
      site.agent = {.device = device, .is_of_earlier_launch = true};
      return run_.place(site);
    };
    const Device& theirs = run_.devices[peer];
    std::vector<Opening>& openings = run_.devices[device].legacy().openings[proof->key];
    std::erase_if(openings, [&](const Opening& opening) { return opening.peer == theirs.id; });
    openings.push_back({theirs.id, theirs.legacy().number, proof->amount,
                        access.view.buffer->allocation.name, earlier(log.last_wait),
                        earlier(access.site)});
  }

  void check_earlier_launches(const Synchronisation& release, LastingKey key, int owner) {
    const auto openings = inherited_[owner].find(key);
    if (openings == inherited_[owner].end()) return;
    for (const Opening& opening : openings->second) {
      if (release.amount < opening.amount ||
          run_.horizons.has_seen(*release.timeline, opening.peer, opening.peers_launch))
        continue;
      run_.findings.report({this, release.site.op}, [&] {
        return BarrierOpenedEarly{
            opening.reached, opening.peer,   run_.devices[owner].legacy().has_unseen_order,
            opening.wait,    opening.access, run_.place(release.site)};
      });
    }
  }

  std::vector<decltype(Legacy::openings)> inherited() const {
    std::vector<decltype(Legacy::openings)> openings;
    openings.reserve(run_.devices.size());
    for (const Device& device : run_.devices) openings.push_back(device.legacy().openings);
    return openings;
  }

  Run& run_;
  std::vector<DeviceLog> devices_;
  const std::vector<decltype(Legacy::openings)> inherited_ = inherited();
};

}  // namespace

std::unique_ptr<Observer> shared_barrier_checker(Run& run) {
  return std::make_unique<SharedBarrierChecker>(run);
}

}  // namespace plsim::sim
