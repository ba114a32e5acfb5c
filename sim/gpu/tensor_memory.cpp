#include "ir/verifier_rules.h"
#include "sim/gpu/block.h"
#include "sim/gpu/ops.h"
#include "sim/gpu/tcgen05_product.h"

// Blackwell's tensor memory, and the tcgen05 ops that use it. docs/blackwell.md has their order.
namespace plsim::sim::gpu {
namespace {

void require_tmem(const Binder& b, const ir::Type& ref) {
  require_blackwell(b);
  ir::require(ref.space() == ir::MemorySpace::kTmem, "needs a ref to tensor memory");
}

void announce_access(Thread& t, const View& view, AccessKind kind) {
  CompletionPtr& open = self(t).open_tmem_accesses[kind == AccessKind::kRead ? 0 : 1];
  if (!open) open = new Completion;
  t.run.memory.announce(t, view, kind, Via::kTmemAccess, Reach::kInBounds, open);
}

// The blocks that an op works on. A collective one is left to the first of its pair.
class Participants {
 public:
  Participants(const WarpgroupBinder& b, const ir::Operation& op)
      : kernel_(*b.kernel),
        axes_(op.find("collective") ? cluster_axes(kernel_, op.at("collective")) : ir::Shape()) {
    require_blackwell(b);
    ir::require(count() <= 2, "works on at most a pair of blocks");
  }

  int64_t count() const { return std::ssize(kernel_.blocks_along(0, axes_)); }
  std::vector<int> of(const Thread& t) const {
    std::vector<int> blocks = kernel_.blocks_along(t.agent.unit, axes_);
    if (blocks[0] != t.agent.unit) blocks.clear();
    return blocks;
  }

 private:
  const Kernel& kernel_;
  ir::Shape axes_;
};

View in_block(Thread& t, const View& view, int block) {
  if (view.buffer->allocation.owner != Allocation::Owner::kUnit)
    throw Unsupported("an operand of tcgen05 that is not in SMEM or TMEM");
  return t.run.buffers.moved(view, t.agent.device, block);
}

View part_of(View view, const Range& rows, const Range& columns) {
  view.slice(std::array{rows, columns}, nullptr);
  return view;
}

CompletionPtr until_next_commit(Thread& t, uint64_t pipeline = 0) {
  CompletionPtr done = new Completion{.pipeline = pipeline};
  self(t).tensor_timeline().witness(*done);
  return done;
}

void enqueue(Thread& t, std::function<void()> work) {
  const auto land = [work = std::move(work), cluster = self(t).hold_cluster()] {
    work();
    cluster->tensor_queue.pop_front();
    if (!cluster->tensor_queue.empty())
      cluster->run.actors.set_ready(*cluster->tensor_queue.front(), true);
  };
  std::deque<Transfer*>& queue = self(t).block.cluster.tensor_queue;
  queue.push_back(&t.run.actors.start_transfer(t, land, !queue.empty()));
}

// PTX's "kind".
uint64_t kind_of(const ir::Operation& mma) {
  const ir::ElementType operand = mma.operand_type(1).element;
  return mix(mix(ir::bit_width(operand), ir::is_float(operand) ? 1 : 0), mma.optional(4) ? 1 : 0);
}

struct Mma {
  Participants participants;
  std::shared_ptr<const Tcgen05Product> product;
  Slot d, a, b, accumulate;
  std::optional<Slot> a_scales, b_scales, metadata;
  uint64_t kind;

  // Block i gets d_i = a_i @ [b_0 | b_1], which is one product for each half.
  Tcgen05Product::Operands operands(Thread& t, int block, int64_t half, int b_block) const {
    const auto own = [&](const Slot& slot) { return in_block(t, t.ref(slot), block); };
    const int64_t m = t.ref(d).axes[0].size, n = t.ref(b).axes[1].size;
    Tcgen05Product::Operands views{part_of(own(d), {0, m}, {half * n, n}), own(a),
                                   in_block(t, t.ref(b), b_block)};
    if (metadata) views.metadata = own(*metadata);
    if (!a_scales || !b_scales) return views;
    // With 64 rows a block, the scales of each half of B are padded to 128 rows.
    const int64_t first = half * (m == 64 ? 128 : n);
    views.a_scales = part_of(own(*a_scales), {0, m}, {0, t.ref(*a_scales).axes[1].size});
    views.b_scales = part_of(own(*b_scales), {first, n}, {0, t.ref(*b_scales).axes[1].size});
    return views;
  }

  Flow operator()(Thread& t) const {
    const std::vector<int> blocks = participants.of(t);
    if (blocks.empty()) return Flow::kNext;
    const View& whole = t.ref(d);
    const uint64_t shape = mix(mix(whole.axes[0].size, whole.axes[1].size), kind);
    const CompletionPtr done =
        until_next_commit(t, mix(mix(whole.buffer->id, whole.offset), shape));
    std::vector<Tcgen05Product::Operands> parts;
    for (const int block : blocks) {
      for (size_t half = 0; half < blocks.size(); ++half)
        parts.push_back(operands(t, block, static_cast<int64_t>(half), blocks[half]));
    }
    const auto announce = [&](const View& view, AccessKind access) {
      t.run.memory.announce(t, view, access, Via::kTcgen05Mma, Reach::kInBounds, done);
    };
    for (size_t i = 0; i < parts.size(); ++i) {
      const bool is_first_half = i % blocks.size() == 0;
      if (is_first_half) announce(parts[i].a, AccessKind::kRead);
      if (i < blocks.size()) announce(parts[i].b, AccessKind::kRead);
      for (const auto& view : {parts[i].a_scales, parts[i].b_scales, parts[i].metadata}) {
        if (view) announce(*view, AccessKind::kRead);
      }
    }
    for (const int block : blocks) announce(in_block(t, whole, block), AccessKind::kWrite);
    enqueue(t, [this, &run = t.run, site = t.site(), parts = std::move(parts),
                accumulates = t.integer(accumulate, "whether an MMA accumulates") != 0] {
      for (const auto& part : parts) product->run(run, site, part, accumulates);
    });
    return Flow::kNext;
  }
};

}  // namespace

// plgpu.async_load_tmem: the value is there at once, but the read lasts until wait_load_tmem.
void plsim_tmem_load(WarpgroupBinder& b, const ir::Operation& op) {
  require_tmem(b, op.operand_type(0));
  b.emit([ref = b.operand(0), result = b.result()](Thread& t) {
    ++t.run.tally.counters.loads;
    announce_access(t, t.ref(ref), AccessKind::kRead);
    t.run.memory.get(t.site(), t.ref(ref), t.vector(result));
  });
}

// plgpu.async_store_tmem: lasts until commit_tmem.
void plsim_tmem_store(WarpgroupBinder& b, const ir::Operation& op) {
  require_tmem(b, op.operand_type(1));
  b.emit([value = b.operand(0), ref = b.operand(1)](Thread& t) {
    ++t.run.tally.counters.stores;
    announce_access(t, t.ref(ref), AccessKind::kWrite);
    t.run.memory.put(t.vector(value), t.ref(ref));
  });
}

// plgpu.wait_load_tmem and plgpu.commit_tmem.
void plsim_wait_tmem(WarpgroupBinder& b, const ir::Operation& op) {
  require_blackwell(b);
  b.emit([sort = op.at("stores").as_int() != 0 ? 1 : 0](Thread& t) {
    if (const CompletionPtr open = std::move(self(t).open_tmem_accesses[sort]))
      t.timeline.witness(*open);
  });
}

// A barrier with orders_tensor_core has the one before each arrival, and the other after each wait.
void plsim_tensor_fence(WarpgroupBinder& b, const ir::Operation& op) {
  require_blackwell(b);
  b.emit([after = op.at("after").as_int() != 0](Thread& t) {
    t.fence(after ? Proxy::kAfterThreadSync : Proxy::kBeforeThreadSync);
  });
}

// plgpu.async_copy_smem_to_tmem, and the copies of scales and sparse metadata.
void plsim_tcgen05_copy(WarpgroupBinder& b, const ir::Operation& op) {
  require_tmem(b, op.operand_type(1));
  b.emit([participants = Participants(b, op), source = b.operand(0),
          target = b.operand(1)](Thread& t) {
    for (const int block : participants.of(t)) {
      const View from = in_block(t, t.ref(source), block), to = in_block(t, t.ref(target), block);
      const CompletionPtr done = until_next_commit(t);
      t.run.memory.announce(t, from, AccessKind::kRead, Via::kTcgen05Copy, Reach::kInBounds, done);
      t.run.memory.announce(t, to, AccessKind::kWrite, Via::kTcgen05Copy, Reach::kInBounds, done);
      enqueue(t, [from, to, &run = t.run, site = t.site()] {
        run.memory.copy(site, from, to, Fill::kUndefined);
      });
    }
  });
}

// plgpu.tcgen05_mma.
void plsim_tcgen05_mma(WarpgroupBinder& b, const ir::Operation& op) {
  require_tmem(b, op.operand_type(0));
  const Participants participants(b, op);
  b.emit(Mma{participants, std::make_shared<Tcgen05Product>(b.chip(), op, participants.count()),
             b.operand(0), b.operand(1), b.operand(2), b.operand(3), b.optional_operand(4),
             b.optional_operand(5), b.optional_operand(6), kind_of(op)});
}

// plgpu.tcgen05_commit_arrive: one arrival, in each block, when the lane's earlier ops are done.
void plsim_tcgen05_commit(WarpgroupBinder& b, const ir::Operation& op) {
  b.emit([participants = Participants(b, op), ref = b.operand(0)](Thread& t) {
    std::vector<Barrier*> barriers;
    for (const int block : participants.of(t))
      barriers.push_back(&barrier_at(t, in_block(t, t.ref(ref), block)));
    if (barriers.empty()) return;
    ++t.run.tally.counters.signals;
    t.timeline.fence(Proxy::kBeforeThreadSync);
    Knowledge released = t.timeline.knowledge();
    released.join(self(t).tensor_timeline().release());
    enqueue(t, [barriers, released, &run = t.run, site = t.site()] {
      for (Barrier* barrier : barriers)
        note_progress(run, site, *barrier, barrier->arrive(site, released));
    });
  });
}

}  // namespace plsim::sim::gpu
