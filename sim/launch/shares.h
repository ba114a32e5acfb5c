#pragma once

#include "sim/launch/arrays.h"

namespace plsim::sim {

// A launch on one device, which host threads run in shares. sim/exec/share.h says why that is
// sound.
class SharedRun {
 public:
  // Below two, it is not worth trying.
  static int shares_for(const Program& program);

  SharedRun(const Program& program, const Options& options, const Call& call,
            const DeviceState& state, int shares);

  // Gives a run that stands for the whole launch. If it gives null, the launch must be run whole.
  Run* execute();

 private:
  struct Member {
    Member(Share share, const Program& program, const Options& options, DeviceState state);

    DeviceState state;
    Share share;
    Findings findings;
    std::unique_ptr<Scheduler> scheduler;
    Run run;
  };

  void execute(Member& member);
  bool define_all_outputs();
  void add_up_tallies();

  const Call& call_;
  Sharing sharing_;
  std::deque<Member> members_;
};

}  // namespace plsim::sim
