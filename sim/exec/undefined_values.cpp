#include "sim/exec/undefined_values.h"

#include <algorithm>
#include <map>

#include "sim/memory/element_set.h"

namespace plsim::sim {
namespace {

std::optional<UndefinedRead> first_read(const Run& run, const Origins::Source* source) {
  if (!source) return std::nullopt;
  const Allocation& allocation = *source->allocation;
  const bool is_outside = source->cell < 0;
  return UndefinedRead{
      is_outside ? Cell{allocation.name} : allocation.cell(source->cell), is_outside, source->cause,
      std::ranges::count(run.program.outputs(), &allocation) > 0, run.place(source->read)};
}

}  // namespace

void report_undefined_decision(Run& run, const Site& site, Origin origin,
                               std::string_view decides) {
  if (!run.options.check) return;
  const Origins::Source* source = run.memory.origins.find(origin);
  run.findings.report({site.op, nullptr, source ? source->allocation : nullptr}, [&] {
    return UndefinedDecision{decides, run.place(site), first_read(run, source)};
  });
}

void report_undefined_output(Run& run, const Buffer& output) {
  if (!run.options.check) return;
  std::map<Origin, ElementSet> by_origin;
  output.undefined.for_each({0, output.size}, [&](Interval bytes, Origin origin) {
    by_origin.try_emplace(origin, output).first->second.add(bytes);
  });
  for (const auto& entry : by_origin) {
    const Origins::Source* source = run.memory.origins.find(entry.first);
    const Findings::Key key{&output.allocation, source ? source->read.op : nullptr,
                            source ? source->allocation : nullptr};
    run.findings.report(key, [&] {
      UndefinedOutput facts{
          entry.second.summary(run.device_of(output)), {}, first_read(run, source)};
      if (entry.first < kFirstTraced)
        facts.never_written_by = run.place({&run.program.kernel, {.device = output.device}});
      return facts;
    });
  }
}

}  // namespace plsim::sim
