#include "sim/checks/checkers.h"

namespace plsim::sim {
namespace {

// Finds writes to the inputs that no output is aliased to.
class InputChecker final : public Observer {
 public:
  explicit InputChecker(Run& run) : run_(run), is_only_input_(run.program.allocations.size()) {
    std::fill_n(is_only_input_.begin(), run.program.signature.inputs.size(), true);
    for (const Allocation* output : run.program.outputs()) is_only_input_[output->index] = false;
  }

  void on_access(const Access& access) override {
    const Buffer& buffer = *access.view.buffer;
    if (access.kind == AccessKind::kRead || !is_only_input_[buffer.allocation.index] ||
        !buffer.data)
      return;
    run_.findings.report({this, &buffer.allocation}, [&] {
      return WrittenInput{buffer.allocation.name, run_.place(access.site)};
    });
  }

 private:
  Run& run_;
  std::vector<bool> is_only_input_;  // by allocation
};

}  // namespace

std::unique_ptr<Observer> input_checker(Run& run) { return std::make_unique<InputChecker>(run); }

}  // namespace plsim::sim
