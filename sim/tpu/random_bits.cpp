#include "sim/tpu/engine.h"
#include "sim/tpu/ops.h"

namespace plsim::sim::tpu {

// pltpu.prng_seed.
void tpu_prng_set_seed_32(CoreBinder& b, const ir::Operation& op) {
  b.emit([seeds = b.slots(op.operands)](Thread& t) {
    boost::container::small_vector<uint32_t, 2> words;
    for (const Slot& seed : seeds)
      words.push_back(static_cast<uint32_t>(t.integer(seed, "the seed of the PRNG")));
    static_cast<Core&>(t).prng.emplace(std::span(words.data(), words.size()));
    static_cast<Core&>(t).is_seeded = true;
  });
}

// pltpu.prng_random_bits.
void tpu_prng_random_bits(CoreBinder& b, const ir::Operation& op) {
  if (op.result_type().element != ir::ElementType::kI32)
    throw Unsupported("random words of other than 32 bits");
  b.emit([&op, &shape = op.result_type().shape, result = b.result()](Thread& t) {
    std::optional<semantics::Prng>& prng = static_cast<Core&>(t).prng;
    if (!prng) {
      // Without a seed the chip goes on from whatever state it is in.
      const uint32_t words[] = {
          static_cast<uint32_t>(t.run.options.seed),
          static_cast<uint32_t>(mix(t.run.devices[t.agent.device].id, t.agent.unit))};
      prng.emplace(words);
    }
    if (!static_cast<Core&>(t).is_seeded) t.run.tally.unspecified.insert(&op);
    prng->draw(shape, reinterpret_cast<uint32_t*>(t.data(result)));
    t.tainted(result) = false;
  });
}

}  // namespace plsim::sim::tpu
