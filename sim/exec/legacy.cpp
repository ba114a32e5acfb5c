#include "sim/exec/legacy.h"

namespace plsim::sim {

void Horizon::raise(int device, Sight sight) {
  if (sight.launch == 0) return;
  if (device >= std::ssize(sights_)) sights_.resize(device + 1);
  Sight& own = sights_[device];
  if (sight.launch == own.launch) own.arrays |= sight.arrays;
  if (sight.launch > own.launch) own = sight;
}

void Horizon::join(const Horizon& other) {
  for (int device = static_cast<int>(other.sights_.size()); device-- > 0;)
    raise(device, other.sights_[device]);
}

}  // namespace plsim::sim
