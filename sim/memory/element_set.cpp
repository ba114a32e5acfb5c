#include "sim/memory/element_set.h"

#include "semantics/rearrange.h"

namespace plsim::sim {

void ElementSet::add(Interval bytes) {
  const ir::Type& type = buffer_->allocation.type;
  const int width = ir::storage_bytes(type.element);
  if (bytes_ == 0) {
    low_ = type.shape;
    high_.assign(type.rank(), 0);
  }
  bytes_ += bytes.end - bytes.begin;
  const ir::Shape strides = semantics::row_major_strides(type.shape);
  bool wraps = false;  // an outer index varies, so this one takes every value
  for (size_t d = 0; d < type.rank(); ++d) {
    const int64_t first = bytes.begin / width / strides[d] % type.shape[d];
    const int64_t last = (bytes.end - 1) / width / strides[d] % type.shape[d];
    low_[d] = std::min(low_[d], wraps ? 0 : first);
    high_[d] = std::max(high_[d], wraps ? type.shape[d] : last + 1);
    wraps |= first != last;
  }
}

Elements ElementSet::summary(std::optional<int> device) const {
  const Allocation& allocation = buffer_->allocation;
  const int width = ir::storage_bytes(allocation.type.element);
  return {allocation.name, low_, high_, (bytes_ + width - 1) / width, device};
}

}  // namespace plsim::sim
