#pragma once

#include "sim/exec/binder.h"
#include "sim/exec/run.h"
#include "sim/gpu/kernel.h"

// The ops that only a GPU has. sim/ops/ops.h says how a function defines one.
namespace plsim::sim::gpu {

class WarpgroupBinder final : public Binder {
 public:
  explicit WarpgroupBinder(Program& program)
      : Binder(program), kernel(std::make_shared<const Kernel>(program)) {}

  const std::shared_ptr<const Kernel> kernel;

 private:
  bool define(const ir::Operation& op) override;
};

#define GPU_OP(code, ...) void code(WarpgroupBinder& b, const ir::Operation& op);
#include "ir/ops.def"

// Checks a list of the cluster's axes.
ir::Shape cluster_axes(const Kernel& kernel, const ir::Attribute& list);

// Throws BadInput for an earlier chip.
void require_blackwell(const Binder& b);

// The same place in the memory of `device`.
View on_device(Run& run, const View& view, int device);
// The buffer that a ref names, on this device or on a peer.
View resolved(Thread& thread, const View& view);

// Calls `visit` with the view on each device that it names: all of them if it is multicast.
template <class Visit>
void for_each_copy(Thread& thread, const View& view, Visit visit) {
  if (!view.multicast) return view.peer ? visit(resolved(thread, view)) : visit(view);
  for (size_t device = 0; device < thread.run.devices.size(); ++device) {
    visit(on_device(thread.run, view, static_cast<int>(device)));
  }
}

// The elements of an integer vector, as addresses; only those of a mask, if one is given.
std::vector<int64_t> indices_of(const Thread& thread, const Slot& slot, const std::byte* mask);

Barrier& barrier_at(Thread& thread, const View& view);
// Releases all that the thread has done to the open phase, in each block that the barrier reaches.
void arrive(Thread& thread, const Kernel& kernel, const View& barrier);
// Tells the scheduler and the observers of an arrival or delivery.
void note_progress(Run& run, const Site& site, Barrier& barrier, bool completed_phase);

}  // namespace plsim::sim::gpu
