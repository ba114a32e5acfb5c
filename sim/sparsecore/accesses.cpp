#include "ir/verifier_rules.h"
#include "semantics/formats.h"
#include "sim/ops/ops.h"
#include "sim/sparsecore/engine.h"
#include "sim/sparsecore/indices.h"
#include "sim/sparsecore/ops.h"
#include "sim/tpu/accessed_part.h"

namespace plsim::sim::sparsecore {
namespace {

using tpu::AccessedPart;

// The first `count` elements of a slot.
Vector prefix_of(const Thread& t, const Slot& slot, size_t count) {
  Vector prefix = t.vector(slot);
  prefix.count = static_cast<int64_t>(count);
  return prefix;
}

Vector pick_lanes(const Thread& t, const Slot& value, std::span<const int64_t> lanes,
                  const Slot& room) {
  const Vector picked = prefix_of(t, room, lanes.size());
  *picked.tainted = false;
  for (int64_t i = 0; i < picked.count; ++i)
    copy_elements(t.vector(value), lanes[i], picked, i, value.width);
  return picked;
}

void place_lanes(const Vector& picked, std::span<const int64_t> lanes, const Thread& t,
                 const Slot& result) {
  for (int64_t i = 0; i < picked.count; ++i)
    copy_elements(picked, i, t.vector(result), lanes[i], result.width);
}

void leave_undefined(Thread& t, const Slot& result, bool has_inactive_lanes) {
  t.tainted(result) = has_inactive_lanes;
  if (!has_inactive_lanes) return;
  const Origin origin = t.run.memory.origins.trace({kInactiveLane, nullptr, t.site(), -1});
  std::fill_n(t.vector(result).origins, result.count, origin);
  for (int64_t i = 0; i < result.count; ++i) {
    semantics::store_bits(t.data(result) + i * result.width, result.element,
                          semantics::undefined_bits(result.element));
  }
}

// Stores, or with the attribute `add` adds. That is not atomic against another thread or a DMA.
class Store {
 public:
  Store(const Binder& b, const ir::Operation& op) {
    if (op.int_or("add", 0) != 0) add_ = adder(b, op.operand_type(0).element);
  }

  bool adds() const { return add_ != nullptr; }
  void operator()(Thread& t, const Vector& value, const View& to) const {
    if (!adds()) return t.run.memory.store(t, value, to);
    ++t.run.tally.counters.stores;
    t.run.memory.announce(t, to, AccessKind::kWrite, Via::kThread, Reach::kInBounds, nullptr);
    add_rows(t.run, t.site(), value, to, add_);
  }

 private:
  semantics::AtomicKernel add_;
};

// In each row of a window, the k-th active lane belongs to element k.
class Compression {
 public:
  Compression(Binder& b, const ir::Operation& op, size_t ref_group, const ir::Type& value)
      : window_(b, op, ref_group, value),
        mask_(b.slot(op.optional(ref_group + 2))),
        kind_(ref_group == 0 ? AccessKind::kRead : AccessKind::kWrite) {
    const auto last = static_cast<int64_t>(value.rank()) - 1;
    if (last < 0 || op.optional(ref_group + 2)->type.shape != value.shape ||
        op.int_or(ref_group == 0 ? "expand_dim" : "compress_dim", last) != last)
      throw Unsupported(
          "only the last dimension can be compressed, by a mask of the value's shape");
  }

  Positions lanes(const Thread& t) const { return active_lanes(t, mask_, mask_.count); }

  // Calls visit(lanes, view) for each row that has active lanes.
  template <class Visit>
  void for_each_row(const Thread& t, std::span<const int64_t> lanes, Visit visit) const {
    const View window = window_(t);
    const size_t last = window.axes.size() - 1;
    const int64_t columns = window.axes[last].size;
    for (auto begin = lanes.begin(), end = begin; begin != lanes.end(); begin = end) {
      int64_t row = *begin / columns;
      end = std::lower_bound(begin, lanes.end(), (row + 1) * columns);
      Range ranges[ir::kMaxRank];
      ranges[last] = {0, end - begin};
      for (size_t d = last; d-- > 0; row /= window.axes[d].size)
        ranges[d] = {row % window.axes[d].size, 1};
      View part = window;
      part.slice({ranges, last + 1}, nullptr);
      if (!part.in_bounds() && part.overhang.axis == last)
        part.overhang.range.size = std::min(part.overhang.range.size, end - begin);
      visit(std::span(begin, end), part);
    }
    if (window.in_bounds()) return;
    const auto& [op, axis, range, size] = window.overhang;
    report_index(t, window, axis, columns - 1, range.start + range.size - 1, size,
                 {kind_, false, true});
  }

 private:
  AccessedPart window_;
  Slot mask_;
  AccessKind kind_;
};

// The elements that the lanes name, with a vector of indices for each dimension.
class Indexing {
 public:
  Indexing(Binder& b, const ir::Operation& op, size_t ref_group, const ir::Type& value)
      : op_(op),
        ref_(b.operand(ref_group)),
        indices_(b.slots(op.group(ref_group + 1))),
        mask_(b.optional_operand(ref_group + 2)),
        count_(value.count()),
        kind_(ref_group == 0 ? AccessKind::kRead : AccessKind::kWrite) {
    const auto fits = [&](const Slot& slot) {
      return slot.count == count_ && slot.element == ir::ElementType::kI32;
    };
    ir::require(!indices_.empty() && indices_.size() == op.operand_type(ref_group).rank() &&
                    std::ranges::all_of(indices_, fits) && (!mask_ || mask_->count == count_) &&
                    ref_.element == value.element,
                "needs i32 indices for each dimension, one for each lane");
  }

  Positions lanes(const Thread& t) const { return active_lanes(t, mask_, count_); }

  // Row-major, or -1 outside the ref.
  Positions positions(const Thread& t, const Positions& lanes) const {
    const View& ref = t.ref(ref_);
    Positions positions(lanes.size());
    for (size_t d = 0; d < indices_.size(); ++d) {
      require_defined(t, t.vector(indices_[d]), lanes, "an address");
      const auto* indices = reinterpret_cast<const int32_t*>(t.data(indices_[d]));
      const int64_t size = ref.axes[d].size;
      for (size_t lane = 0, next = 0; lane < static_cast<size_t>(count_); ++lane) {
        const bool is_active = next < lanes.size() && static_cast<size_t>(lanes[next]) == lane;
        const bool is_inside = indices[lane] >= 0 && indices[lane] < size;
        if (!is_inside)
          report_index(t, ref, d, lane, indices[lane], size, {kind_, false, !is_active});
        if (!is_active) continue;
        int64_t& position = positions[next++];
        position = is_inside && position >= 0 ? position * size + indices[lane] : -1;
      }
    }
    return positions;
  }

  View view(const Thread& t, Positions positions) const {
    View view = t.ref(ref_);
    const int64_t count = view.count();
    if (view.axes.size() > 1) view.reshape({&count, 1});
    view.take(std::move(positions), &op_);
    return view;
  }

 private:
  const ir::Operation& op_;
  Slot ref_;
  Binder::Slots indices_;
  std::optional<Slot> mask_;
  int64_t count_;
  AccessKind kind_;
};

void emit_window_load(Binder& b, const ir::Operation& op) {
  b.emit([window = AccessedPart(b, op, 0, op.result_type()), result = b.result()](Thread& t) {
    t.run.memory.load(t, window(t), t.vector(result));
  });
}

void emit_window_store(Binder& b, const ir::Operation& op) {
  b.emit([window = AccessedPart(b, op, 1, op.operand_type(0)), store = Store(b, op),
          value = b.operand(0)](Thread& t) { store(t, t.vector(value), window(t)); });
}

void require_whole_register(const ir::Operation& op, const ir::Value& sublanes) {
  const ir::Attribute* value = sublanes.is_argument ? nullptr : sublanes.owner->find("value");
  if (!value || value->items.empty() || value->items[0].text != "true" ||
      op.int_or("sublane_stride", 1) != 1)
    throw Unsupported("an access to only some sublanes, which no Pallas primitive lowers to");
}

}  // namespace

// plsc.load_expanded: the k-th active lane gets element k. The others are undefined, and the rest
// of the window is not accessed.
void tpu_vector_expand_load(SubcoreBinder& b, const ir::Operation& op) {
  b.emit([compression = Compression(b, op, 0, op.result_type()),
          room = b.temporary(op.result_type()), result = b.result()](Thread& t) {
    const Positions active = compression.lanes(t);
    leave_undefined(t, result, std::ssize(active) < result.count);
    compression.for_each_row(t, active, [&](std::span<const int64_t> lanes, const View& part) {
      const Vector loaded = prefix_of(t, room, lanes.size());
      t.run.memory.load(t, part, loaded);
      place_lanes(loaded, lanes, t, result);
    });
  });
}

void tpu_expand_load_vreg(SubcoreBinder& b, const ir::Operation& op) {
  tpu_vector_expand_load(b, op);
}

// plsc.store_compressed and plsc.addupdate_compressed: the k-th active lane goes to element k.
void tpu_vector_compress_store(SubcoreBinder& b, const ir::Operation& op) {
  b.emit([compression = Compression(b, op, 1, op.operand_type(0)), store = Store(b, op),
          room = b.temporary(op.operand_type(0)), value = b.operand(0)](Thread& t) {
    compression.for_each_row(t, compression.lanes(t),
                             [&](std::span<const int64_t> lanes, const View& part) {
                               store(t, pick_lanes(t, value, lanes, room), part);
                             });
  });
}

void tpu_compress_store_vreg(SubcoreBinder& b, const ir::Operation& op) {
  tpu_vector_compress_store(b, op);
}

// Up to JAX 0.11.0, a mask makes these two expand and compress.
void tpu_vector_load(SubcoreBinder& b, const ir::Operation& op) {
  op.optional(2) ? tpu_vector_expand_load(b, op) : emit_window_load(b, op);
}

void subcore_vector_store(SubcoreBinder& b, const ir::Operation& op) {
  op.optional(3) ? tpu_vector_compress_store(b, op) : emit_window_store(b, op);
}

// ref[...], and plsc.addupdate, of one register.
void tpu_load(SubcoreBinder& b, const ir::Operation& op) {
  require_whole_register(op, *op.optional(2));
  emit_window_load(b, op);
}

void tpu_store(SubcoreBinder& b, const ir::Operation& op) {
  require_whole_register(op, *op.optional(3));
  if (op.optional(4)) throw Unsupported("a mask, which no Pallas primitive gives it");
  emit_window_store(b, op);
}

// plsc.load_gather. An inactive lane accesses nothing, and is undefined.
void tpu_vector_load_idx(SubcoreBinder& b, const ir::Operation& op) {
  b.emit([indexing = Indexing(b, op, 0, op.result_type()), room = b.temporary(op.result_type()),
          result = b.result()](Thread& t) {
    const Positions lanes = indexing.lanes(t);
    const Vector loaded = prefix_of(t, room, lanes.size());
    t.run.memory.load(t, indexing.view(t, indexing.positions(t, lanes)), loaded);
    leave_undefined(t, result, loaded.count < result.count);
    place_lanes(loaded, lanes, t, result);
  });
}

// plsc.store_scatter and plsc.addupdate_scatter. Of lanes with the same indices, the highest one's
// store stays, and adds go from the lowest up.
void tpu_vector_store_idx(SubcoreBinder& b, const ir::Operation& op) {
  b.emit([indexing = Indexing(b, op, 1, op.operand_type(0)), store = Store(b, op),
          room = b.temporary(op.operand_type(0)), value = b.operand(0)](Thread& t) {
    Positions lanes = indexing.lanes(t);
    Positions positions = indexing.positions(t, lanes);
    for (int64_t i = std::ssize(lanes); !store.adds() && i-- > 0;) {
      if (std::find(positions.begin() + i + 1, positions.end(), positions[i]) == positions.end())
        continue;
      positions.erase(positions.begin() + i);
      lanes.erase(lanes.begin() + i);
    }
    store(t, pick_lanes(t, value, lanes, room), indexing.view(t, std::move(positions)));
  });
}

// plsc.slice_subcore_vmem_from_shared: the subcore's share of the last dimension.
void tpu_shared_memref_slice(SubcoreBinder& b, const ir::Operation& op) {
  ir::Shape whole = op.result_type().shape;
  ir::require(!whole.empty() && !op.result_type().is_dynamic(), "needs a static shape");
  whole.back() *= b.chip().sparse.subcores;
  ir::require(whole == op.operand_type(0).shape, "the subcores must share out the last dimension");
  b.emit([&op, shared = b.operand(0), result = b.result()](Thread& t) {
    const ir::Shape& shape = op.result_type().shape;
    Range ranges[ir::kMaxRank];
    for (size_t d = 0; d < shape.size(); ++d)
      ranges[d] = {d + 1 == shape.size() ? subcore_of(t).unit.subcore * shape[d] : 0, shape[d]};
    (t.ref(result) = t.ref(shared)).slice({ranges, shape.size()}, &op);
  });
}

void subcore_memref_bitcast(SubcoreBinder& b, const ir::Operation& op) {
  if (!b.has_tc_tiling &&
      ir::bit_width(op.operand_type(0).element) != ir::bit_width(op.result_type().element)) {
    b.emit([](Thread& t) {
      if (t.run.options.strict)
        throw Unsupported("which elements it pairs with use_tc_tiling_on_sc=False is unknown");
      note_inference(t);
    });
  }
  tpu_memref_bitcast(b, op);
}

}  // namespace plsim::sim::sparsecore
