#include <fmt/ranges.h>

#include <unordered_map>

#include "sim/checks/checkers.h"

namespace plsim::sim {
namespace {

class RevisitChecker final : public Observer {
 public:
  explicit RevisitChecker(Run& run) : run_(run) {}

  void on_output_block(const Site& site, const Buffer& array,
                       std::span<const int64_t> index) override {
    // Two cores on one block are a race instead.
    uint64_t block = mix(array.id, site.agent.unit);
    for (int64_t position : index) block = mix(block, position);
    const auto visit = first_visits_.try_emplace(block, site.agent);
    if (visit.second) return;
    const std::string& name = array.allocation.name;
    run_.findings.report({Kind::kBlockRevisit, &array.allocation}, [&] {
      return Finding{
          .message = fmt::format("block ({}) of `{}` is visited again after it was written back",
                                 fmt::join(index, ", "), name),
          .places = {run_.place({site.op, visit.first->second}, "visits it first"),
                     run_.place(site, "comes back to it")},
          .notes = {"an output block is never fetched, so the second visit starts from garbage and "
                    "overwrites the first"},
          .help = "make the grid dimensions that the index map ignores the last ones"};
    });
  }

  void on_change_through_alias(const Buffer& block, Interval bytes) override {
    changed_through_alias_[block.serial].assign(bytes, true);
  }

  void on_access(const Access& access) override {
    const auto changed = changed_through_alias_.find(access.view.buffer->serial);
    if (changed == changed_through_alias_.end()) return;
    for (const Interval bytes : access.footprint.intervals()) {
      if (access.kind == AccessKind::kWrite) changed->second.erase(bytes);
      changed->second.for_each(bytes, [&](Interval, bool) { warn_of_read_through_alias(access); });
    }
  }

 private:
  void warn_of_read_through_alias(const Access& read) {
    const Allocation& block = read.view.buffer->allocation;
    run_.findings.report({Kind::kBlockRevisit, read.site.op}, [&] {
      return Finding{
          .message = fmt::format(
              "a step reads from the input block of `{}` what an earlier step wrote to its aliased "
              "output block",
              block.name),
          .places = {run_.place(read.site, "reads the input")},
          .notes =
              {"plsim gives the new values, as tests that pass on TPUs need; nothing documents "
               "that, and JAX's interpreters give the old ones"},
          .help = "read the input on the first step of a visit only, and the output after that",
          .is_error = false};
    });
  }

  Run& run_;
  std::unordered_map<uint64_t, Agent> first_visits_;
  std::unordered_map<size_t, IntervalMap<bool>> changed_through_alias_;  // by serial number
};

}  // namespace

std::unique_ptr<Observer> revisit_checker(Run& run) {
  return std::make_unique<RevisitChecker>(run);
}

}  // namespace plsim::sim
