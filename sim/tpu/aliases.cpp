#include "sim/exec/dataflow.h"
#include "sim/tpu/checkers.h"

// An alias joins two arrays in HBM. Where a kernel has the whole of them in VMEM, XLA decides
// whether that is one buffer or two. plsim makes it one, and warns where the difference shows.
namespace plsim::sim::tpu {
namespace {

class AliasChecker final : public Observer {
 public:
  // For each allocation that holds such an output: its parameter if the input's is the same
  // allocation, and else null.
  using Outputs = std::map<const Allocation*, const ir::Value*>;

  AliasChecker(Run& run, Outputs outputs) : run_(run), outputs_(std::move(outputs)) {}

  void on_access(const Access& access) override {
    const Buffer& buffer = *access.view.buffer;
    const auto output = outputs_.find(&buffer.allocation);
    if (output == outputs_.end()) return;
    IntervalMap<bool>& written = written_[buffer.serial];
    if (access.via == Via::kFetch) return written.clear();
    const bool is_of_output = !output->second || goes_through(access, output->second);
    for (const Interval bytes : access.footprint.intervals()) {
      if (access.kind != AccessKind::kRead) {
        written.assign(bytes, true);
        continue;
      }
      const int64_t count = count_in(written, bytes);
      if (is_of_output && count < bytes.end - bytes.begin) warn(access.site, buffer, access.via);
      if (is_of_output || count == 0) continue;
      run_.findings.report({access.site.op}, [&] {
        return ReadThroughAlias{buffer.allocation.name, run_.place(access.site), true};
      });
    }
  }

  void on_scope(const ScopeChange& change) override {
    const Buffer& buffer = change.buffer;
    const auto output = outputs_.find(&buffer.allocation);
    if (change.boundary == Boundary::kLaunchExit && output != outputs_.end() && output->second &&
        count_in(written_[buffer.serial], {0, buffer.size}) < buffer.size)
      warn(change.site, buffer, Via::kWriteBack);
  }

 private:
  static int64_t count_in(const IntervalMap<bool>& map, Interval bytes) {
    int64_t count = 0;
    map.for_each(bytes, [&](Interval part, bool) { count += part.end - part.begin; });
    return count;
  }

  static bool goes_through(const Access& access, const ir::Value* parameter) {
    const ir::Operation& op = *access.site.op;
    return std::ranges::count(op.refs_in(op.effects().reads), parameter, root_of) > 0;
  }

  void warn(const Site& site, const Buffer& buffer, Via via) {
    run_.findings.report({site.op, &buffer.allocation}, [&] {
      return UnfetchedAlias{buffer.allocation.name, via != Via::kWriteBack, run_.place(site)};
    });
  }

  Run& run_;
  const Outputs outputs_;
  std::map<size_t, IntervalMap<bool>> written_;  // by the buffer's serial number
};

}  // namespace

std::unique_ptr<Observer> alias_checker(Run& run, const Kernel& kernel) {
  const Program& program = run.program;
  if (program.kernel.int_or("plsim.core_mesh", 0) != 0) return nullptr;  // whose refs are arrays
  const ir::Attribute* spaces = program.kernel.find("plsim.spaces");
  const size_t dynamic = std::ranges::count(kernel.grid, ir::kDynamic);
  AliasChecker::Outputs outputs;
  for (size_t i = program.signature.inputs.size(); i < program.arrays.size(); ++i) {
    const size_t input = program.arrays[i]->index;
    const auto is_pinned = [&](size_t array) {
      return spaces && array < spaces->items.size() && !spaces->items[array].as_text().empty();
    };
    const ir::Value& value = *program.kernel.regions[0].arguments[kernel.grid.size() + i - dynamic];
    if (input >= program.signature.inputs.size() || value.type.space() != ir::MemorySpace::kVmem ||
        is_pinned(input) || is_pinned(i))
      continue;
    if (const Parameter& parameter = kernel.parameters[i - dynamic]; parameter.allocation) {
      outputs[parameter.allocation] = &value;
    } else if (const Window& window = kernel.windows[parameter.window];
               window.is_fetched && !window.may_revisit) {
      for (const Allocation* buffer : window.buffers) outputs[buffer] = nullptr;
    }
  }
  return outputs.empty() ? nullptr : std::make_unique<AliasChecker>(run, std::move(outputs));
}

}  // namespace plsim::sim::tpu
