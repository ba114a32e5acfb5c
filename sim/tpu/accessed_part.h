#pragma once

#include "sim/exec/binder.h"
#include "sim/exec/thread.h"

namespace plsim::sim::tpu {

// The part of a ref that a load or store names.
class AccessedPart {
 public:
  AccessedPart(Binder& b, const ir::Operation& op, size_t ref_group, const ir::Type& value)
      : op_(op),
        ref_(b.operand(ref_group)),
        starts_(b.slots(op.group(ref_group + 1))),
        sizes_(value.shape) {
    sizes_.insert(sizes_.begin(), starts_.size() - sizes_.size(), 1);
    if (const ir::Attribute* strides = op.find("strides")) steps_ = strides->as_ints();
    steps_.resize(sizes_.size(), 1);
  }

  View operator()(const Thread& t) const {
    Range ranges[ir::kMaxRank];
    for (size_t d = 0; d < sizes_.size(); ++d)
      ranges[d] = {t.integer(starts_[d], "an address"), sizes_[d], steps_[d]};
    View view = t.ref(ref_);
    view.slice({ranges, sizes_.size()}, &op_);
    return view;
  }

 private:
  const ir::Operation& op_;
  Slot ref_;
  Binder::Slots starts_;
  ir::Shape sizes_, steps_;
};

}  // namespace plsim::sim::tpu
