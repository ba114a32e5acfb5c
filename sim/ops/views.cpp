#include "ir/verifier_rules.h"
#include "sim/exec/run.h"
#include "sim/ops/ops.h"

namespace plsim::sim {
namespace {

// The result is the operand's view after `change`.
template <class Change>
void derive(Binder& b, Change change) {
  b.emit([=, source = b.operand(0), result = b.result()](Thread& t) {
    change(t, t.ref(result) = t.ref(source));
  });
}

}  // namespace

// ref.at[...]. A window may hang over the edge: only an access can be out of bounds.
void tpu_memref_slice(Binder& b, const ir::Operation& op) {
  const ir::Shape& shape = op.result_type().shape;
  const Binder::Slots starts = b.slots(op.group(1));
  const Binder::Slots sizes = b.slots(std::span(op.operands).subspan(1 + starts.size()));
  ir::Shape steps = op.find("strides") ? op.at("strides").as_ints() : ir::Shape();
  steps.resize(shape.size(), 1);
  const bool within_parent = op.int_or("within_parent", 1) != 0;
  const ir::Shape tiles = op.find("tiles") ? op.at("tiles").as_ints() : ir::Shape();
  derive(b, [=, &op](Thread& t, View& view) {
    Range ranges[ir::kMaxRank];
    auto next_size = sizes.begin();
    for (size_t d = 0; d < shape.size(); ++d) {
      const int64_t size =
          shape[d] == ir::kDynamic ? t.integer(*next_size++, "the size of a window") : shape[d];
      if (size < 0 || (size > INT32_MAX && shape[d] == ir::kDynamic))
        t.checked_index(size, INT32_MAX, "window size");
      ranges[d] = {t.integer(starts[d], "an address"), size, steps[d]};
    }
    view.slice({ranges, shape.size()}, &op, within_parent);
    for (size_t d = 0; d < std::min(tiles.size(), shape.size()); ++d)
      view.expect_multiple(ranges[d].start, tiles[d]);
  });
}

void plsim_slice(Binder& b, const ir::Operation& op) { tpu_memref_slice(b, op); }

void tpu_memref_squeeze(Binder& b, const ir::Operation& op) {
  const ir::Shape& from = op.operand_type(0).shape;
  const ir::Shape& to = op.result_type().shape;
  std::vector<size_t> dropped;  // from the back, so that each index stays valid
  for (size_t d = from.size(), kept = to.size(); d-- > 0;) {
    if (kept > 0 && from[d] == to[kept - 1]) {
      --kept;
    } else {
      dropped.push_back(d);
    }
  }
  ir::require(dropped.size() == from.size() - to.size(), "may only drop dimensions");
  derive(b, [dropped](Thread&, View& view) {
    for (size_t axis : dropped) view.drop_axis(axis);
  });
}

void tpu_memref_reshape(Binder& b, const ir::Operation& op) {
  const ir::Type& to = op.result_type();
  if (to.is_dynamic() || op.operand_type(0).is_dynamic())
    throw Unsupported("a reshape of a ref of dynamic size");
  derive(b, [&to](Thread&, View& view) { view.reshape(to.shape); });
}

// ref.bitcast, which pairs rows as tpu.bitcast does.
void tpu_memref_bitcast(Binder& b, const ir::Operation& op) {
  const ir::ElementType from = op.operand_type(0).element;
  const ir::ElementType to = op.result_type().element;
  if (from == ir::ElementType::kI1 || to == ir::ElementType::kI1)
    throw Unsupported("a bitcast of booleans");
  derive(b, [to](Thread&, View& view) { view.bitcast(to); });
}

void tpu_memref_pad(Binder& b, const ir::Operation& op) {
  derive(b, [&shape = op.result_type().shape](Thread&, View& view) { view.pad(shape); });
}

void memref_memory_space_cast(Binder& b, const ir::Operation& op) {
  b.share(op.results[0].get(), b.operand(0));
}

// pltpu.annotate: promises that sim/tpu/annotations.cpp checks.
void tpu_annotate(Binder& b, const ir::Operation& op) {
  derive(b, [&op](Thread&, View& view) { view.annotation = &op; });
}

void plsim_alias(Binder& b, const ir::Operation& op) {
  const ir::Type& type = op.result_type();
  const int64_t offset = op.at("offset").as_int();
  // In bytes, of a member that is not row-major.
  const ir::Shape strides = op.find("strides") ? op.at("strides").as_ints() : ir::Shape();
  int64_t room = op.operand_type(0).bytes() - offset - ir::storage_bytes(type.element);
  for (size_t d = 0; d < strides.size(); ++d) {
    ir::require(strides.size() == type.rank() && strides[d] > 0 && type.shape[d] > 0 &&
                    type.shape[d] - 1 <= room / strides[d],
                "the member is outside the union");
    room -= (type.shape[d] - 1) * strides[d];
  }
  derive(b, [=, &type, layout = op.at("layout").as_int()](Thread&, View& view) {
    view.reinterpret(type, offset);
    for (size_t d = 0; d < strides.size(); ++d) view.axes[d].stride = strides[d];
    view.layout = static_cast<int>(layout);
  });
}

void plsim_swizzle(Binder& b, const ir::Operation& op) {
  const int64_t bytes = op.at("bytes").as_int();
  ir::require(bytes == 16 || bytes == 32 || bytes == 64 || bytes == 128,
              "a swizzle has 16, 32, 64 or 128 bytes");
  derive(b, [bytes](Thread&, View& view) {
    if (view.parent || view.swizzle_bytes != 0 || ir::bit_width(view.element) < 8) {
      throw Unsupported("a swizzle of a ref that is tiled, swizzled or of a sub-byte type");
    }
    view.swizzle_bytes = static_cast<int>(bytes);
  });
}

void plsim_transpose(Binder& b, const ir::Operation& op) {
  derive(b,
         [order = op.at("permutation").as_ints()](Thread&, View& view) { view.transpose(order); });
}

// plgpu.multicast_ref.
void plsim_multicast(Binder& b, const ir::Operation&) {
  derive(b, [](Thread&, View& view) { view.multicast = true; });
}

// plgpu.remote_ref.
void plsim_remote(Binder& b, const ir::Operation&) {
  derive(b, [peer = b.operand(1)](Thread& t, View& view) {
    view.peer = t.integer(peer, "which device is addressed");
  });
}

}  // namespace plsim::sim
