#include "ir/verifier_rules.h"
#include "sim/exec/run.h"
#include "sim/ops/op_sets.h"

namespace plsim::sim {
namespace {

using ir::OpCode;

// The result is the operand's view after `change`.
template <class Change>
void derive(Binder& b, Change change) {
  b.emit([=, source = b.operand(0), result = b.result()](Thread& t) {
    change(t, t.ref(result) = t.ref(source));
  });
}

void bind_slice(Binder& b, const ir::Operation& op) {
  const ir::Shape& shape = op.result_type().shape;
  const Binder::Slots starts = b.slots(op.group(1));
  const Binder::Slots sizes = b.slots(std::span(op.operands).subspan(1 + starts.size()));
  ir::Shape steps = op.find("strides") ? op.at("strides").as_ints() : ir::Shape();
  steps.resize(shape.size(), 1);
  const bool within_parent = op.int_or("within_parent", 1) != 0;
  derive(b, [=, &op](Thread& t, View& view) {
    Range ranges[ir::kMaxRank];
    auto next_size = sizes.begin();
    for (size_t d = 0; d < shape.size(); ++d) {
      const int64_t size =
          shape[d] == ir::kDynamic ? t.integer(*next_size++, "the size of a window") : shape[d];
      if (size < 0 || (size > INT32_MAX && shape[d] == ir::kDynamic))
        t.run.checked_index(t, size, INT32_MAX, "window size");
      ranges[d] = {t.integer(starts[d], "an address"), size, steps[d]};
    }
    view.slice({ranges, shape.size()}, &op, within_parent);
  });
}

void bind_squeeze(Binder& b, const ir::Operation& op) {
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

void bind_reshape(Binder& b, const ir::Operation& op) {
  const ir::Type& to = op.result_type();
  if (to.is_dynamic() || op.operand_type(0).is_dynamic())
    throw Unsupported("a reshape of a ref of dynamic size");
  derive(b, [&to](Thread&, View& view) { view.reshape(to.shape); });
}

void bind_ref_bitcast(Binder& b, const ir::Operation& op) {
  const ir::ElementType from = op.operand_type(0).element;
  const ir::ElementType to = op.result_type().element;
  if (from == ir::ElementType::kI1 || to == ir::ElementType::kI1)
    throw Unsupported("a bitcast of booleans");
  derive(b, [to](Thread&, View& view) { view.bitcast(to); });
}

void bind_alias(Binder& b, const ir::Operation& op) {
  derive(b, [&type = op.result_type(), offset = op.at("offset").as_int(),
             layout = op.at("layout").as_int()](Thread&, View& view) {
    view.reinterpret(type, offset);
    view.layout = static_cast<int>(layout);
  });
}

void bind_swizzle(Binder& b, const ir::Operation& op) {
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

}  // namespace

bool bind_views(Binder& b, const ir::Operation& op) {
  switch (op.code) {
    case OpCode::kRefSlice:
    case OpCode::kGpuSlice:
      bind_slice(b, op);
      break;
    case OpCode::kRefSpaceCast:
    case OpCode::kRefAnnotate:
      b.share(op.results[0].get(), b.operand(0));
      break;
    case OpCode::kRefSqueeze:
      bind_squeeze(b, op);
      break;
    case OpCode::kRefPad:
      derive(b, [&shape = op.result_type().shape](Thread&, View& view) { view.pad(shape); });
      break;
    case OpCode::kRefReshape:
      bind_reshape(b, op);
      break;
    case OpCode::kRefBitcast:
      bind_ref_bitcast(b, op);
      break;
    case OpCode::kGpuAlias:
      bind_alias(b, op);
      break;
    case OpCode::kGpuSwizzle:
      bind_swizzle(b, op);
      break;
    case OpCode::kGpuTranspose:
      derive(b, [order = op.at("permutation").as_ints()](Thread&, View& view) {
        view.transpose(order);
      });
      break;
    case OpCode::kGpuMulticast:
      derive(b, [](Thread&, View& view) { view.multicast = true; });
      break;
    case OpCode::kGpuRemote:
      derive(b, [peer = b.operand(1)](Thread& t, View& view) {
        view.peer = t.integer(peer, "which device is addressed");
      });
      break;
    default:
      return false;
  }
  return true;
}

}  // namespace plsim::sim
