#include "sim/gpu/registers.h"

#include "sim/gpu/ops.h"

namespace plsim::sim::gpu {
namespace {

// An SM's 65,536 registers, for each of a warpgroup's 128 lanes.
constexpr int64_t kRegistersPerLane = 512;
constexpr int64_t kFewestRegisters = 24, kMostRegisters = 256, kRegisterStep = 8;

}  // namespace

void RegisterRequests::add(const Thread& thread, int64_t count, bool increases) {
  requests_.resize(std::max<size_t>(requests_.size(), thread.agent.warpgroup + 1));
  requests_[thread.agent.warpgroup].push_back({thread.site(), thread.timeline, count, increases});
}

void RegisterRequests::check(Run& run, int64_t warpgroups) const {
  if (requests_.empty()) return;
  // JAX asks for one block on each SM, so ptxas shares out all the registers evenly.
  const int64_t share =
      std::min(kMostRegisters, kRegistersPerLane / warpgroups / kRegisterStep * kRegisterStep);
  int64_t spare = kRegistersPerLane - share * warpgroups;
  std::vector<int64_t> held(requests_.size(), share);
  std::vector<std::span<const Request>> left(requests_.begin(), requests_.end());
  const auto is_reached = [&](const Request& request) {
    return std::ranges::none_of(left, [&](std::span<const Request> others) {
      return !others.empty() && others.data() != &request &&
             request.timeline.knows(others[0].timeline.now());
    });
  };
  const auto wanted = [&](size_t warpgroup) {
    const Request& next = left[warpgroup][0];
    const int64_t more = next.count - held[warpgroup];
    return next.increases ? std::max<int64_t>(more, 0) : std::min<int64_t>(more, 0);
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (size_t warpgroup = 0; warpgroup < left.size(); ++warpgroup) {
      while (!left[warpgroup].empty() && is_reached(left[warpgroup][0]) &&
             wanted(warpgroup) <= spare) {
        spare -= wanted(warpgroup);
        held[warpgroup] += wanted(warpgroup);
        left[warpgroup] = left[warpgroup].subspan(1);
        moved = true;
      }
    }
  }
  for (size_t warpgroup = 0; warpgroup < left.size(); ++warpgroup) {
    if (left[warpgroup].empty() || !is_reached(left[warpgroup][0])) continue;
    const Request& stuck = left[warpgroup][0];
    run.halt({stuck.site.op},
             RegistersExhausted{stuck.count, held[warpgroup], spare, run.place(stuck.site)});
  }
}

// plgpu.set_max_registers.
void plsim_set_max_registers(WarpgroupBinder& b, const ir::Operation& op) {
  const int64_t count = op.at("count").as_int();
  ir::require(count >= kFewestRegisters && count <= kMostRegisters && count % kRegisterStep == 0,
              "PTX's setmaxnreg takes a multiple of 8 from 24 to 256");
  b.emit([count, increases = op.at("increases").as_int() != 0](Thread& t) {
    self(t).block.register_requests.add(t, count, increases);
  });
}

}  // namespace plsim::sim::gpu
