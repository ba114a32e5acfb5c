#include "sim/exec/undefined_values.h"

#include <algorithm>
#include <map>

#include "sim/memory/element_set.h"

namespace plsim::sim {
namespace {

// Of the undefined values that an array of this name, or of these blocks, has brought.
std::optional<Provenance> provenance_of(const Run& run, int device, const Allocation& holder) {
  const Legacy& legacy = run.devices[device].legacy();
  std::optional<Provenance> provenance;
  for (size_t i = 0; i < std::min(legacy.arrays.size(), run.program.signature.inputs.size()); ++i) {
    if (provenance && run.program.arrays[i]->name != holder.name) continue;
    legacy.arrays[i].past.undefined.for_each(
        {0, ir::kMaxElements}, [&](Interval, const auto& by) { provenance = by->provenance; });
  }
  return provenance;
}

std::optional<UndefinedRead> first_read(const Run& run, const Origins::Source* source) {
  if (!source) return std::nullopt;
  UndefinedRead read{
      .is_outside = source->cell < 0, .cause = source->cause, .read = run.place(source->read)};
  if (!source->allocation) return read;
  const Allocation& allocation = *source->allocation;
  read.cell = read.is_outside ? Cell{allocation.name} : allocation.cell(source->cell);
  read.is_of_output = std::ranges::count(run.program.outputs(), &allocation) > 0;
  if (read.cause == kPassedIn)
    read.provenance = provenance_of(run, source->read.agent.device, allocation);
  return read;
}

UndefinedOutput facts_of(const Run& run, const Buffer& output, Origin origin,
                         const ElementSet& elements) {
  UndefinedOutput facts{.elements = elements.summary(run.device_of(output)),
                        .source = first_read(run, run.memory.origins.find(origin))};
  if (origin < kFirstTraced)
    facts.never_written_by = run.place({&run.program.kernel, {.device = output.device}});
  if (origin == kPassedIn) facts.provenance = provenance_of(run, output.device, output.allocation);
  return facts;
}

std::map<Origin, ElementSet> undefined_parts(const Buffer& output) {
  std::map<Origin, ElementSet> by_origin;
  output.undefined.for_each({0, output.size}, [&](Interval bytes, Origin origin) {
    by_origin.try_emplace(origin, output).first->second.add(bytes);
  });
  return by_origin;
}

void report_output(Run& run, const Buffer& output) {
  for (const auto& part : undefined_parts(output)) {
    const Origins::Source* source = run.memory.origins.find(part.first);
    const Findings::Key key{&output.allocation, source ? source->read.op : nullptr,
                            source ? source->allocation : nullptr};
    run.findings.report(key, [&] { return facts_of(run, output, part.first, part.second); });
  }
}

// Whether that is a bug depends on what the program does with them.
void hand_on(Run& run, const Buffer& output, const Legacy& legacy, ArrayPast& past) {
  std::map<Origin, std::shared_ptr<const Culprit>> culprits;
  for (const auto& [origin, elements] : undefined_parts(output)) {
    const UndefinedOutput facts = facts_of(run, output, origin, elements);
    Place place =
        facts.source ? facts.source->read : Place{.lines = run.program.kernel.source_lines()};
    place.agent = {};
    place.who = "an earlier launch";
    culprits[origin] = std::make_shared<const Culprit>(Culprit{
        {run.program.name, place}, legacy.self, facts, !run.findings.judge(facts).is_error()});
  }
  const int64_t width = ir::storage_bytes(output.allocation.type.element);
  output.undefined.for_each({0, output.size}, [&](Interval bytes, Origin origin) {
    past.undefined.assign({bytes.begin / width, (bytes.end + width - 1) / width}, culprits[origin]);
  });
}

}  // namespace

void report_undefined_decision(Run& run, const Site& site, Origin origin,
                               std::string_view decides) {
  if (run.share) throw Halt();
  if (!run.options.check) return;
  const Origins::Source* source = run.memory.origins.find(origin);
  run.findings.report({site.op, nullptr, source ? source->allocation : nullptr}, [&] {
    return UndefinedDecision{decides, run.place(site), first_read(run, source)};
  });
}

void inherit_undefined(Buffer& input, const ArrayPast& past) {
  const int64_t width = ir::storage_bytes(input.allocation.type.element);
  past.undefined.for_each({0, input.size / width}, [&](Interval elements, const auto&) {
    input.undefined.assign({elements.begin * width, elements.end * width}, kPassedIn);
  });
}

void judge_outputs(Run& run, Device& device) {
  if (!run.options.check) return;
  Legacy& legacy = device.legacy();
  for (size_t i = run.program.signature.inputs.size(); i < run.program.arrays.size(); ++i) {
    const Buffer& output = *device.buffers[run.program.arrays[i]->index];
    if (output.undefined.empty()) continue;
    if (!legacy.is_in_program() || legacy.arrays[i].is_used_whole) {
      report_output(run, output);
      continue;
    }
    run.tally.leaves_undefined = true;
    if (legacy.arrays[i].is_followed) hand_on(run, output, legacy, legacy.arrays[i].past);
  }
}

}  // namespace plsim::sim
