// Ops that change no value: checks, promises, and hints for the compiler or the profiler.

#include "ir/verifier_rules.h"
#include "sim/exec/run.h"
#include "sim/ops/ops.h"

namespace plsim::sim {
namespace {

// Older JAX makes such a promise itself, true or not, for the size of a BoundedSlice.
bool only_sizes_windows(const ir::Operation& kernel, const ir::Value* promised) {
  size_t uses = 0;
  size_t as_size = 0;
  ir::walk(kernel, [&](const ir::Operation& op) {
    uses += std::ranges::count(op.operands, promised);
    if (op.code == ir::OpCode::tpu_memref_slice)
      as_size += std::ranges::count(op.group(2), promised);
  });
  return uses > 0 && uses == as_size;
}

}  // namespace

// pl.debug_check.
void cf_assert(Binder& b, const ir::Operation& op) {
  b.emit([&op, condition = b.operand(0), message = std::string(op.at("msg").as_text())](Thread& t) {
    if (t.integer(condition, "an assertion") != 0) return;
    const auto gather = [&] { return FailedCheck{message, t.run.place(t.site())}; };
    if (t.run.findings.report({&op}, gather).is_error()) throw Halt();
  });
}

// pl.multiple_of: gives its operand. On a vector, the promise is about runs of neighbours, and is
// not checked.
void tpu_assume_multiple(Binder& b, const ir::Operation& op) {
  const int64_t multiple = op.at("multiple").as_int();
  ir::require(multiple > 0, "the multiple must be positive");
  const Slot promised = b.operand(0);
  b.share(op.results[0].get(), promised);
  if (promised.count != 1) return;
  b.emit([=, &op](Thread& t) {
    const int64_t value = load_integer(t.data(promised), promised.element);
    if (t.run.share && t.tainted(promised)) throw Halt();
    if (t.tainted(promised) || value % multiple == 0 || !t.run.options.check) return;
    t.run.findings.report({&op}, [&] {
      return FalsePromise{value, multiple,
                          only_sizes_windows(t.run.program.kernel, op.results[0].get()),
                          t.run.place(t.site())};
    });
  });
}

void tpu_delay(Binder&, const ir::Operation&) {}
void tpu_request_p_state(Binder&, const ir::Operation&) {}
void tpu_trace_start(Binder&, const ir::Operation&) {}
void tpu_trace_stop(Binder&, const ir::Operation&) {}
void tpu_trace_value(Binder&, const ir::Operation&) {}

}  // namespace plsim::sim
