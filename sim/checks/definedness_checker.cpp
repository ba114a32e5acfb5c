#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "sim/checks/checkers.h"
#include "sim/checks/element_set.h"

namespace plsim::sim {
namespace {

const char* reason(Origin cause) {
  switch (cause) {
    case kOverhang:
      return "lies beyond the edge of its array";
    case kNotFetched:
      return "is in an output block that this visit has not written";
    case kOverlaid:
      return "a write to another group of its RefUnion may have overwritten";
    default:
      return "nothing has written";
  }
}

const char* remedy(Origin cause) {
  switch (cause) {
    case kOverhang:
      return "mask the overhang with jnp.where; multiplying it by zero does not help, since it may "
             "be NaN";
    case kNotFetched:
      return "output blocks are never fetched: write all of the block on the first step of each "
             "visit";
    case kOverlaid:
      return "finish with one group of a RefUnion before writing to another";
    default:
      return "write the memory before reading it, or discard those elements with jnp.where";
  }
}

class DefinednessChecker final : public Observer {
 public:
  explicit DefinednessChecker(Run& run) : run_(run) {}

  void on_undefined_use(const Site& site, Origin origin, std::string_view decides) override {
    const Origins::Source* source = run_.memory.origins.find(origin);
    const Allocation* memory = source ? source->allocation : nullptr;
    run_.findings.report({Kind::kUninitialized, site.op, nullptr, memory}, [&] {
      Finding finding{.message = fmt::format("an undefined value decides {}", decides),
                      .places = {run_.place(site, "uses it")}};
      add_source(finding, origin);
      return finding;
    });
  }

  void on_output(const Buffer& output) override {
    std::map<Origin, ElementSet> by_origin;
    output.undefined.for_each({0, output.size}, [&](Interval bytes, Origin origin) {
      by_origin.try_emplace(origin, output).first->second.add(bytes);
    });
    for (const auto& entry : by_origin) {
      const Origins::Source* source = run_.memory.origins.find(entry.first);
      run_.findings.report(
          {Kind::kUninitialized, &output.allocation, source ? source->read.op : nullptr,
           source ? source->allocation : nullptr},
          [&] { return describe_output(output, entry.first, entry.second); });
    }
  }

 private:
  Finding describe_output(const Buffer& output, Origin origin, const ElementSet& elements) const {
    const std::string where =
        run_.devices.size() > 1 ? fmt::format(" on device {}", run_.devices[output.device].id) : "";
    Finding finding{.message = fmt::format("the launch ends with undefined values in {}{}",
                                           elements.text(), where)};
    if (origin >= kFirstTraced) {
      add_source(finding, origin);
      return finding;
    }
    finding.places.push_back(
        run_.place({&run_.program.kernel, {.device = output.device}}, "never writes them"));
    finding.help = "write every element of the output, or alias it to an input that holds the rest";
    return finding;
  }

  void add_source(Finding& finding, Origin origin) const {
    const Origins::Source* source = run_.memory.origins.find(origin);
    if (!source) return;
    const std::string element =
        source->cell < 0 ? fmt::format("a part of `{}`", source->allocation->name)
                         : fmt::format("`{}`", source->allocation->element_name(source->cell));
    finding.places.push_back(run_.place(
        source->read, fmt::format("reads {}, which {}", element, reason(source->cause))));
    finding.help = remedy(source->cause);
    const auto outputs =
        std::span(run_.program.arrays).subspan(run_.program.signature.inputs.size());
    if (source->cause == kNeverWritten && std::ranges::count(outputs, source->allocation) > 0)
      finding.notes.emplace_back("an output starts undefined, not as zeros");
  }

  Run& run_;
};

}  // namespace

std::unique_ptr<Observer> definedness_checker(Run& run) {
  return std::make_unique<DefinednessChecker>(run);
}

}  // namespace plsim::sim
