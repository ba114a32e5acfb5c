#include "sim/launch/traffic.h"

namespace plsim::sim {

int64_t bytes_touched(const Footprint& footprint) {
  const int element_bits = ir::bit_width(footprint.element);
  int64_t bits = 0;
  for (const Stripe& stripe : footprint.stripes)
    bits +=
        stripe.count * (stripe.bits != 0 ? stripe.bits : std::min(8 * stripe.width, element_bits));
  return (bits + 7) / 8;
}

namespace {

class TrafficCounter final : public Observer {
 public:
  explicit TrafficCounter(Run& run) {
    const Program& program = run.program;
    Counters& counters = run.tally.counters;
    for (const Allocation& allocation : program.allocations) {
      const bool holds_data = ir::is_number(allocation.type.element);
      traffic_.push_back(holds_data ? &counters.traffic[space_name(program, allocation)] : nullptr);
    }
    counters.peak_smem_bytes = program.kernel.int_or("plsim.smem_bytes", 0);
    for (const MemoryDemand& demand : program.memory_demands) {
      if (demand.is_strict_only) continue;
      int64_t& peak = demand.memory == "SMEM" ? counters.peak_smem_bytes : counters.peak_vmem_bytes;
      for (const MemoryDemand::Part& part : demand.parts) peak += part.padded_bytes;
    }
  }

  void on_access(const Access& access) override {
    Traffic* traffic = traffic_[access.view.buffer->allocation.index];
    if (!traffic) return;
    (access.kind == AccessKind::kRead ? traffic->read : traffic->written) +=
        bytes_touched(access.footprint);
  }

 private:
  std::vector<Traffic*> traffic_;  // by allocation
};

}  // namespace

std::unique_ptr<Observer> traffic_counter(Run& run) {
  return std::make_unique<TrafficCounter>(run);
}

}  // namespace plsim::sim
