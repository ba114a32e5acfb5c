#include "sim/gpu/block.h"
#include "sim/gpu/ops.h"
#include "sim/ops/product.h"

namespace plsim::sim::gpu {
namespace {

Product product_of(Binder& b, const ir::Operation& op, semantics::MatrixUnit unit) {
  const ir::Type& a = op.operand_type(1);
  const ir::Type& rhs = op.operand_type(2);
  return {b.chip(),
          {.unit = unit,
           .lhs = a.element,
           .rhs = rhs.element,
           .accumulator = op.operand_type(0).element,
           .m = a.shape[0],
           .n = rhs.shape[1],
           .k = a.shape[1],
           .is_unsigned = op.int_or("unsigned", 0) != 0}};
}

void multiply(Run& run, const Site& site, const Product& product, const Vector& a, const Vector& b,
              const View& accumulator) {
  const bool is_private = accumulator.buffer->allocation.owner == Allocation::Owner::kThread;
  if (is_private && product.defer(run, a, b, accumulator)) return;
  thread_local Scratch scratch;
  const Vector sum = run.memory.borrow(site, accumulator, scratch);
  product.accumulate(run, a, b, sum);
  run.memory.put(sum, accumulator);
}

// Operands in SMEM are read when the wgmma lands; one in registers, when it starts.
void start_wgmma(GpuThread& t, const Product& product, const View& accumulator, const Slot& a,
                 const View& b) {
  Run& run = t.run;
  const CompletionPtr done = new Completion;
  if (a.is_ref)
    run.memory.announce(t, t.ref(a), AccessKind::kRead, Via::kTensorCore, Reach::kInBounds, done);
  run.memory.announce(t, b, AccessKind::kRead, Via::kTensorCore, Reach::kInBounds, done);
  run.memory.announce(t, accumulator, AccessKind::kWrite, Via::kTensorCore, Reach::kInBounds, done);
  const auto registers = a.is_ref ? nullptr : std::make_shared<Scratch>();
  const Vector held_value = registers ? registers->hold(t.vector(a), a.element) : Vector{};
  const auto land = [=, &t, &run, &product, a_view = a.is_ref ? t.ref(a) : View(), site = t.site(),
                     group = t.wgmmas.add(done, done), held = t.hold_cluster()] {
    thread_local Scratch left, right;
    multiply(run, site, product, registers ? held_value : run.memory.borrow(site, a_view, left),
             run.memory.borrow(site, b, right), accumulator);
    t.tensor_queue.pop_front();
    if (!t.tensor_queue.empty()) run.actors.set_ready(*t.tensor_queue.front(), true);
    t.wgmmas.landed(run, group);
  };
  t.tensor_queue.push_back(&run.actors.start_transfer(t, land, !t.tensor_queue.empty()));
  t.wgmmas.commit(run);
}

}  // namespace

// plgpu.wgmma: starts accumulator += a * b. One thread's run in order.
void plsim_wgmma(WarpgroupBinder& b, const ir::Operation& op) {
  if (b.chip().generation != 9) throw Unsupported("only Hopper has wgmma");
  b.emit([product = product_of(b, op, semantics::MatrixUnit::kWgmma), accumulator = b.operand(0),
          a = b.operand(1), rhs = b.operand(2)](Thread& t) {
    start_wgmma(self(t), product, t.ref(accumulator), a, t.ref(rhs));
  });
  // JAX's docs say that only the newest wgmma is still running now. The PTX it emits has no wait.
  b.emit([](Thread& t) {
    return t.run.options.strict ? Flow::kNext : self(t).wgmmas.wait(t, 1, false);
  });
}

// plgpu.wgmma_wait.
void plsim_wait_wgmma(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([pending = op.at("pending").as_int()](Thread& t) {
    return self(t).wgmmas.wait(t, pending, false);
  });
}

// plgpu.mma: accumulator + a * b, all in registers.
void plsim_mma(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([product = product_of(b, op, semantics::MatrixUnit::kMma), accumulator = b.operand(0),
          a = b.operand(1), rhs = b.operand(2), result = b.result()](Thread& t) {
    t.assign(result, t, accumulator);
    product.accumulate(t.run, t.vector(a), t.vector(rhs), t.vector(result));
  });
}

}  // namespace plsim::sim::gpu
