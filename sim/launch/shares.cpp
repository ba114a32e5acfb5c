#include "sim/launch/shares.h"

#include "semantics/host_threads.h"
#include "sim/checks/checkers.h"
#include "sim/exec/entry.h"
#include "sim/float_mode.h"
#include "sim/launch/op_counter.h"
#include "sim/launch/traffic.h"

namespace plsim::sim {
namespace {

void add(Counters& total, const Counters& part) {
  for (const auto count :
       {&Counters::ops, &Counters::grid_steps, &Counters::loads, &Counters::stores,
        &Counters::copies, &Counters::bytes_copied, &Counters::matmul_flops, &Counters::waits})
    total.*count += part.*count;
  for (const auto& [space, traffic] : part.traffic) {
    total.traffic[space].read += traffic.read;
    total.traffic[space].written += traffic.written;
  }
}

void deduct(const Program& program, Tally& tally, const Share::Seam& seam) {
  Counters& total = tally.counters;
  total.ops -= seam.ops;
  if (!seam.window) return;
  --total.copies;
  --total.waits;
  total.bytes_copied -= seam.target.packed_bytes();
  if (!tally.by_op.empty()) tally.by_op[&program.kernel].bytes_copied -= seam.target.packed_bytes();
  Footprint footprint;
  footprint.resolve(seam.source);
  total.traffic[space_name(program, seam.source.buffer->allocation)].read -=
      bytes_touched(footprint);
  footprint.resolve(seam.target);
  total.traffic[space_name(program, seam.target.buffer->allocation)].written -=
      bytes_touched(footprint);
}

}  // namespace

int SharedRun::shares_for(const Program& program) {
  if (program.most_shares < 2 || program.has_dependent_steps || program.parts.size() > 1) return 1;
  return static_cast<int>(std::min<int64_t>(program.most_shares, semantics::free_host_threads()));
}

SharedRun::Member::Member(Share share, const Program& program, const Options& options,
                          DeviceState state)
    : state(std::move(state)),
      share(std::move(share)),
      findings(program.name, options.warn),
      scheduler(Schedule{.policy = options.policy, .seed = options.seed}.make_scheduler()),
      run(program, options, *scheduler, findings) {
  run.share = &this->share;
}

SharedRun::SharedRun(const Program& program, const Options& options, const Call& call,
                     const DeviceState& state, int shares)
    : call_(call), sharing_(shares) {
  for (int i = 0; i < shares; ++i)
    members_.emplace_back(Share{sharing_, i}, program, options, state);
}

Run* SharedRun::execute() {
  semantics::in_parallel(sharing_.count, [&](int index) { execute(members_[index]); });
  Run& first = members_[0].run;
  if (sharing_.has_failed || !define_all_outputs()) {
    first.program.has_dependent_steps = !first.options.control->cancelled;
    return nullptr;
  }
  add_up_tallies();
  leave_devices(first);
  return &first;
}

void SharedRun::execute(Member& member) {
  const IeeeFloatMode float_mode;
  Run& run = member.run;
  try {
    attach_device(run, call_, member.state, InPlace::kAllOutputs);
    attach_checkers(run);
    run.attach(traffic_counter(run));
    if (run.options.profile) count_ops(run);
    if (member.findings.size() == 0) run.execute_threads();
    if (member.findings.size() > 0) sharing_.has_failed = true;
  } catch (const Halt&) {
    sharing_.has_failed = true;
  } catch (const std::exception&) {
    sharing_.has_failed = true;  // the whole launch meets the same, if it is no fault of sharing
  }
}

bool SharedRun::define_all_outputs() {
  Run& first = members_[0].run;
  for (const Allocation* output : first.program.outputs()) {
    IntervalMap<Origin>& left = first.devices[0].buffers[output->index]->undefined;
    for (size_t i = 1; i < members_.size(); ++i) {
      const Buffer& buffer = *members_[i].run.devices[0].buffers[output->index];
      int64_t defined_from = 0;
      buffer.undefined.for_each({0, buffer.size}, [&](Interval gap, Origin) {
        if (defined_from < gap.begin) left.erase({defined_from, gap.begin});
        defined_from = gap.end;
      });
      left.erase({defined_from, buffer.size});
    }
    if (!left.empty()) return false;
  }
  return true;
}

void SharedRun::add_up_tallies() {
  Run& first = members_[0].run;
  Tally& total = first.tally;
  std::map<std::pair<int, const void*>, ir::Shape> last_blocks;  // by core and window
  for (const Member& member : members_) {
    for (const Share::Seam& seam : member.share.seams) {
      const auto [last, is_new] = last_blocks.try_emplace({seam.core, seam.window});
      if (!is_new && last->second == seam.first_block) deduct(first.program, total, seam);
      last->second = seam.last_block;
    }
    if (&member.run == &first) continue;
    const Tally& part = member.run.tally;
    add(total.counters, part.counters);
    for (const auto& [op, counts] : part.by_op) total.by_op[op] += counts;
    std::ranges::transform(total.executed, part.executed, total.executed.begin(), std::bit_or());
    total.unspecified.insert(part.unspecified.begin(), part.unspecified.end());
  }
}

}  // namespace plsim::sim
