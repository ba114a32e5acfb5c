#include "sim/gpu/commit_groups.h"

namespace plsim::sim::gpu {

int64_t CommitGroups::add(const CompletionPtr& read, const CompletionPtr& written) {
  Group& open = groups_.back();
  open.reads.push_back(read);
  open.writes.push_back(written);
  ++open.in_flight;
  return committed_;
}

void CommitGroups::commit(Run& run) {
  ++committed_;
  groups_.emplace_back();
  update_level(run);
}

void CommitGroups::landed(Run& run, int64_t number) {
  --group(number).in_flight;
  update_level(run);
}

void CommitGroups::update_level(Run& run) {
  while (level < committed_ && group(level).in_flight == 0) ++level;
  run.actors.changed(*this);
}

Flow CommitGroups::wait(Thread& thread, int64_t pending, bool read_only) {
  const int64_t needed = committed_ - std::max<int64_t>(pending, 0);
  if (needed <= writes_acquired_) return Flow::kNext;
  if (!thread.await(*this, needed)) return Flow::kPause;
  ++thread.run.tally.counters.waits;
  for (; reads_acquired_ < needed; ++reads_acquired_) {
    const Group& done = group(reads_acquired_);
    for (const CompletionPtr& read : done.reads) thread.timeline.witness(*read);
    for (const CompletionPtr& write : done.writes) write->near_miss = NearMiss::kOnlySourceAwaited;
  }
  for (; !read_only && writes_acquired_ < needed; ++writes_acquired_) {
    for (const CompletionPtr& write : groups_.front().writes) thread.timeline.witness(*write);
    groups_.pop_front();
  }
  return Flow::kNext;
}

}  // namespace plsim::sim::gpu
