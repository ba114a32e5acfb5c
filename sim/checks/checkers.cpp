#include "sim/checks/checkers.h"

namespace plsim::sim {
namespace {

void report_refusals(Run& run) {
  for (const auto& refusal : run.program.refusals) {
    const auto report = [&](const auto& facts) {
      if (run.options.refusals_are_errors) return run.findings.insist({&refusal}, facts);
      run.findings.report({&refusal}, [&] { return facts; });
    };
    std::visit(report, refusal);
  }
}

}  // namespace

void attach_checkers(Run& run) {
  if (!run.options.check) return;
  check_capacity(run);
  report_refusals(run);
  for (const auto make :
       {race_checker, semaphore_checker, barrier_checker, alignment_checker, input_checker})
    run.attach(make(run));
  if (run.program.signature.entry == Entry::kCustom && run.devices.size() > 1 &&
      run.devices[0].legacy().is_in_program())
    run.attach(shared_barrier_checker(run));
}

}  // namespace plsim::sim
