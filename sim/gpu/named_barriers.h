#pragma once

#include "sim/exec/run.h"

namespace plsim::sim::gpu {

// One of a block's sixteen barriers of PTX's `bar`, which count lanes. Its level is the number of
// rounds that have ended.
class NamedBarrier : public Gate {
 public:
  struct Round {
    NamedBarrier* barrier;
    int64_t number;                            // from 1
    std::shared_ptr<const Knowledge> brought;  // by all its arrivals, once it has ended
  };

  NamedBarrier(int64_t name, uint64_t gate_id) : name_(name) { id = gate_id; }

  Round arrive(Thread& thread, int64_t lanes, int64_t count);
  Wait wait() const;
  void report(Thread& thread, MisusedNamedBarrier::Fault fault, int64_t count,
              const Site& earlier) const;

 private:
  struct Arrival {
    Site site;
    Epoch epoch;
  };

  int64_t name_;
  int64_t lanes_ = 0, count_ = 0;
  std::vector<Arrival> open_, last_;
  std::shared_ptr<Knowledge> brought_ = std::make_shared<Knowledge>();
};

}  // namespace plsim::sim::gpu
