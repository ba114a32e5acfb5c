#include "sim/tpu/dmas.h"

#include <cstring>
#include <numeric>

#include "ir/verifier_rules.h"
#include "sim/memory/payload.h"
#include "sim/ops/semaphores.h"
#include "sim/sparsecore/engine.h"
#include "sim/sparsecore/indices.h"
#include "sim/sparsecore/ops.h"

namespace plsim::sim::sparsecore {
namespace {

using tpu::Dma;

bool is_own_vmem(const SubcoreBinder& b, const ir::Value* ref) {
  return b.kind == CoreKind::kVector && ref->type.space() == ir::MemorySpace::kVmem &&
         tpu::stated_home(ref->type).value_or(b.kind) == b.kind;
}

// For a tpu.enqueue_dma or a tpu.wait_dma, which have the same operands.
bool is_push(SubcoreBinder& b, const ir::Operation& op) {
  return b.has_push_streams && !tpu::Destination(b, op.optional(3), 4).is_named() &&
         is_own_vmem(b, op.optional(0)) && op.optional(2)->type.space() != ir::MemorySpace::kVmem;
}

void launch(Thread& t, Dma dma, bool is_pull) {
  Subcore& subcore = subcore_of(t);
  dma.written->is_revocable = subcore.kernel.has_remote_dmas;
  dma.written->may_be_repeated = dma.kind == AccessKind::kWrite && !dma.move;
  if (is_pull && !t.run.options.strict) dma.queue = &subcore.pulls[dma.received];
  tpu::start_dma(t, std::move(dma));
}

// The target's semaphore counts for nothing; a fence ends all pushes at once.
void launch_push(Thread& t, Dma dma) {
  Subcore& subcore = subcore_of(t);
  dma.received = nullptr;
  dma.written->may_be_repeated = true;
  dma.written->near_miss = NearMiss::kUnfencedPush;
  dma.move = [&subcore](const Site& site, const Payload& payload) {
    subcore.run.memory.copy(site, payload.source, payload.target, Fill::kUndefined);
    ++subcore.pushes_landed.level;
    subcore.run.actors.changed(subcore.pushes_landed);
  };
  subcore.pushes.push_back({t.site(), &dma.target.buffer->allocation, dma.read, dma.written});
  ++subcore.pushes_started;
  tpu::start_dma(t, std::move(dma));
}

class IndirectDma {
 public:
  IndirectDma(SubcoreBinder& b, const ir::Operation& op)
      : op_(op),
        is_gather_(is_own_vmem(b, op.operands[1])),
        table_(b.operand(is_gather_ ? 0 : 1)),
        rows_(b.operand(is_gather_ ? 1 : 0)),
        offsets_(b.operand(2)),
        semaphore_(b.operand(3)),
        filter_(b.optional_operand(4)) {
    ir::require(is_gather_ != is_own_vmem(b, op.operands[0]) && table_.element == rows_.element &&
                    offsets_.element == ir::ElementType::kI32,
                "a vector subcore gathers into its VMEM or scatters from it, by i32 offsets");
    const size_t rank = op.operand_type(0).rank();
    if (rank == 0 || op.operand_type(1).rank() != rank || op.operand_type(2).rank() != 1)
      throw Unsupported("refs of different ranks, or offsets that are no vector");
    if (op.int_or("add", 0) != 0) add_ = adder(b, rows_.element);
  }

  void start(Thread& t) const {
    const View& rows = t.ref(rows_);
    Dma dma{.received = &semaphore_at(t, t.ref(semaphore_)), .counted = &rows};
    auto [positions, indices] = listed_rows(t, dma.read);
    if (!is_gather_) check_repeats(t, positions, indices);
    View& far = (is_gather_ ? dma.source : dma.target) = t.ref(table_);
    View& near = (is_gather_ ? dma.target : dma.source) = rows;
    far.take(std::move(indices), &op_);
    if (std::ssize(positions) < rows.axes[0].size) near.take(std::move(positions), &op_);

    const bool is_strict = t.run.options.strict;
    const ir::MemorySpace space = dma.target.buffer->allocation.space;
    if (add_) {
      // Only adds to shared VMEM are known to be atomic.
      if (!is_strict || space == ir::MemorySpace::kSharedVmem) dma.kind = AccessKind::kAtomic;
      dma.move = [&run = t.run, this](const Site& site, const Payload& payload) {
        ++run.tally.counters.copies;
        run.tally.counters.bytes_copied += payload.target.packed_bytes();
        Scratch scratch;
        add_rows(run, site, run.memory.borrow(site, payload.source, scratch), payload.target, add_);
      };
    }
    if (space == ir::MemorySpace::kMain && !is_gather_) {
      dma.proves_arrival = !is_strict;
      dma.written->is_inferred = true;
      if (is_strict) dma.written->near_miss = NearMiss::kUnfencedScatter;
    }
    launch(t, std::move(dma), is_gather_);
  }

 private:
  // The rows of the VMEM side that take part, and the row of the table for each.
  std::pair<Positions, Positions> listed_rows(Thread& t, const CompletionPtr& read) const {
    Scratch scratch;
    if (offsets_.is_ref) {
      t.run.memory.announce(t, t.ref(offsets_), AccessKind::kRead, Via::kDma, Reach::kInBounds,
                            read);
    }
    const Vector offsets = offsets_.is_ref ? t.run.memory.borrow(t.site(), t.ref(offsets_), scratch)
                                           : t.vector(offsets_);
    const View &table = t.ref(table_), &rows = t.ref(rows_);
    if (offsets.count != rows.axes[0].size) {
      t.run.halt({&op_}, UnequalCopy{"offsets", rows.buffer->allocation.name, offsets.count,
                                     rows.axes[0].size, t.run.place(t.site())});
    }
    Positions positions(offsets.count), indices;
    std::iota(positions.begin(), positions.end(), 0);
    require_defined(t, offsets, positions, "an address");
    const int64_t ignored = filter_ ? t.integer(*filter_, "which rows are copied") : INT64_MIN;
    const auto* values = reinterpret_cast<const int32_t*>(offsets.data);
    const int64_t size = table.axes[0].size;
    indices.reserve(positions.size());
    for (const int64_t at : positions) {
      if (values[at] < 0 || values[at] >= size) {
        report_index(
            t, table, 0, at, values[at], size,
            {is_gather_ ? AccessKind::kRead : AccessKind::kWrite, true, values[at] == ignored});
      }
      if (values[at] != ignored) indices.push_back(values[at]);
    }
    std::erase_if(positions, [&](int64_t at) { return values[at] == ignored; });
    return {std::move(positions), std::move(indices)};
  }

  void check_repeats(Thread& t, const Positions& positions, const Positions& indices) const {
    if (!t.run.options.check) return;
    const std::vector<Positions> rounds = rounds_of(indices);
    if (rounds.size() < 2) return;
    if (add_ && !t.run.options.strict) return note_inference(t);
    const View& source = t.ref(rows_);
    Scratch scratch;
    const Vector rows = t.run.memory.borrow(t.site(), source, scratch);
    const int64_t length = rows.count / source.axes[0].size;
    const auto index_at = [&](int64_t at) { return indices[at]; };
    for (const Positions& round : std::span(rounds).subspan(1)) {
      for (const int64_t at : round) {
        const int64_t second = positions[at];
        const int64_t first =
            positions[*std::ranges::lower_bound(rounds[0], indices[at], {}, index_at)];
        const bool is_same = !add_ && are_the_same(rows, first * length, second * length, length);
        t.run.findings.report({&op_, this, is_same ? this : nullptr}, [&] {
          return RowListedTwice{t.ref(table_).buffer->allocation.name,
                                indices[at],
                                first,
                                second,
                                add_ != nullptr,
                                is_same,
                                t.run.place(t.site())};
        });
      }
    }
  }

  bool are_the_same(const Vector& rows, int64_t first, int64_t second, int64_t count) const {
    const auto is_defined = [&](int64_t at) {
      return !*rows.tainted || rows.origins[at] == kDefined;
    };
    const int width = rows_.width;
    for (; count-- > 0; ++first, ++second) {
      if (is_defined(first) != is_defined(second) ||
          (is_defined(first) &&
           std::memcmp(rows.data + first * width, rows.data + second * width, width) != 0))
        return false;
    }
    return true;
  }

  const ir::Operation& op_;
  bool is_gather_;
  Slot table_, rows_, offsets_, semaphore_;
  std::optional<Slot> filter_;
  semantics::AtomicKernel add_;
};

}  // namespace

// A subcore's copies into its VMEM on one semaphore land in order, unless the run is strict.
void subcore_enqueue_dma(SubcoreBinder& b, const ir::Operation& op) {
  const tpu::DmaOperands operands(b, op);
  const bool pushes = is_push(b, op);
  if (!pushes && !op.optional(3)) throw Unsupported("a DMA without a semaphore");
  b.emit([=, pulls = operands.is_local() && is_own_vmem(b, op.optional(2))](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    pushes ? launch_push(t, operands(t)) : launch(t, operands(t), pulls);
    return Flow::kNext;
  });
}

// From JAX 0.12.2, the wait for the write of a copy out of VMEM is a fence for all such copies.
void subcore_wait_dma(SubcoreBinder& b, const ir::Operation& op) {
  const bool awaits_write = op.at("wait_target").as_int() != 0;
  if (!awaits_write && !op.optional(1))
    throw Unsupported("wait_read() of a copy with no `src_sem`");
  if (!awaits_write || !is_push(b, op)) return tpu_wait_dma(b, op);
  b.emit([](Thread& t) {
    Subcore& subcore = subcore_of(t);
    if (!t.await(subcore.pushes_landed, subcore.pushes_started)) return Flow::kPause;
    ++t.run.tally.counters.waits;
    for (const Subcore::Push& push : std::exchange(subcore.pushes, {})) {
      t.timeline.witness(*push.read);
      t.timeline.witness(*push.written);
    }
    return Flow::kNext;
  });
}

// table.at[offsets] in a copy: row i of the VMEM side belongs to row offsets[i] of the table,
// unless that offset is the ignored one. Offsets in a ref are read until the wait.
void tpu_enqueue_indirect_dma(SubcoreBinder& b, const ir::Operation& op) {
  b.emit([dma = IndirectDma(b, op)](Thread& t) {
    if (!t.await_turn()) return Flow::kPause;
    dma.start(t);
    return Flow::kNext;
  });
}

// It takes the whole size of the VMEM side, however many rows were ignored.
void tpu_wait_indirect_dma(SubcoreBinder& b, const ir::Operation& op) {
  tpu::emit_dma_wait(b, b.operand(0), b.operand(is_own_vmem(b, op.operands[2]) ? 2 : 1));
}

}  // namespace plsim::sim::sparsecore
