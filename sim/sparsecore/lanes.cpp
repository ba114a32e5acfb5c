#include <fmt/format.h>

#include <cstring>

#include "ir/verifier_rules.h"
#include "semantics/across_lanes.h"
#include "semantics/conversion.h"
#include "semantics/rearrange.h"
#include "sim/sparsecore/indices.h"
#include "sim/sparsecore/ops.h"

namespace plsim::sim::sparsecore {
namespace {

using semantics::Combiner;

// The lanes of one row of an op's operands.
class Rows {
 public:
  Rows(Binder& b, const ir::Type& type, const ir::Value* mask)
      : length(type.rank() > 0 ? type.shape.back() : 0),
        all_(length, 1),
        mask_(mask ? std::optional(b.slot(mask)) : std::nullopt) {
    ir::require(length > 0, "needs a vector");
  }

  std::span<const uint8_t> mask(const Thread& t, int64_t first) const {
    if (!mask_) return all_;
    return {reinterpret_cast<const uint8_t*>(t.data(*mask_)) + first, all_.size()};
  }

  // Why a lane's part in the result is undefined: its mask is, or it is active and its value is.
  Origin origin(const Thread& t, const Slot& value, int64_t at) const {
    const auto of = [&](const Slot& slot) {
      return t.tainted(slot) ? t.vector(slot).origins[at] : kDefined;
    };
    if (!mask_) return of(value);
    return std::max(of(*mask_), t.data(*mask_)[at] != std::byte{0} ? of(value) : kDefined);
  }
  bool has_undefined(const Thread& t, const Slot& value) const {
    return t.tainted(value) || (mask_ && t.tainted(*mask_));
  }
  Origin worst_origin(const Thread& t, const Slot& value, int64_t first) const {
    Origin worst = kDefined;
    for (int64_t i = 0; i < length && has_undefined(t, value); ++i)
      worst = std::max(worst, origin(t, value, first + i));
    return worst;
  }

  // Calls visit(lane, origin) with the worst origin up to each lane.
  template <class Visit>
  void for_each_prefix(const Thread& t, const Slot& value, int64_t first, Visit visit) const {
    Origin worst = kDefined;
    for (int64_t at = first; at < first + length && has_undefined(t, value); ++at)
      visit(at, worst = std::max(worst, origin(t, value, at)));
  }

  int64_t length;

 private:
  std::vector<uint8_t> all_;
  std::optional<Slot> mask_;
};

Combiner scan_combiner(std::string_view kind, ir::ElementType element) {
  if (kind == "sum") return Combiner::kAdd;
  const bool is_float = ir::is_float(element);
  if (kind == "max" || kind == "maxf") return is_float ? Combiner::kMaximumF : Combiner::kMaxUI;
  if (kind == "min" || kind == "minf") return is_float ? Combiner::kMinimumF : Combiner::kMinUI;
  return semantics::combiner_named(kind);
}

semantics::ElementwiseKernel converter(const Binder& b, const ir::Operation& op) {
  const ir::ElementType from = op.operand_type(0).element, to = op.result_type().element;
  if (ir::is_float(from) != ir::is_float(to) || op.int_or("integer_extended", 1) == 0)
    throw Unsupported("packing between integers and floats");
  return ir::is_float(from) ? semantics::float_to_float_kernel(b.chip(), from, to)
                            : semantics::integer_to_integer_kernel(
                                  from, to, op.int_or("unsigned_integers", 0) == 0);
}

void convert(const semantics::ElementwiseKernel& kernel, const Vector& from, const Vector& to) {
  const void* const input = from.data;
  void* const output = to.data;
  kernel(&input, &output, to.count);
  *to.tainted = false;
  to.taint_by(from);
}

// Where element i of one half of a packed vector is: at first + i * step.
Range half_of(const ir::Operation& op, int64_t half, int64_t count) {
  const std::string_view format = op.at("pack_format").as_text();
  ir::require(half == 0 || half == 1, "a packed vector has two halves");
  if (format == "interleaved") return {half, count, 2};
  if (format == "compressed") return {half * count, count, 1};
  throw Unsupported(fmt::format("the pack format '{}'", format));
}

}  // namespace

// plsc.cumsum, cummax and cummin; jnp.sum, max and min take the last lane.
void tpu_scan(SubcoreBinder& b, const ir::Operation& op) {
  const ir::Type& type = op.result_type();
  const auto last = static_cast<int64_t>(type.rank()) - 1;
  if (op.operand_type(0) != type || op.int_or("dimension", last) != last)
    throw Unsupported("a scan of booleans, or along another dimension than the last");
  const Combiner combiner = scan_combiner(op.at("kind").as_text(), type.element);
  b.emit([combine = semantics::combiner_kernel(b.chip(), combiner, type.element),
          rows = Rows(b, type, op.optional(1)), input = b.operand(0),
          result = b.result()](Thread& t) {
    const Vector from = t.vector(input), to = t.vector(result);
    *to.tainted = false;
    for (int64_t first = 0; first < to.count; first += rows.length) {
      const std::span<const uint8_t> mask = rows.mask(t, first);
      const int64_t offset = first * result.width;
      semantics::scan(combine, result.width, from.data + offset, mask, to.data + offset);
      rows.for_each_prefix(t, input, first, [&](int64_t at, Origin o) { to.taint()[at] = o; });
      const int64_t passed = std::ranges::find(mask, 1) - mask.begin();
      if (passed == 0) continue;
      note_inference(t);
      for (int64_t at = first; at < first + passed && *from.tainted; ++at)
        to.taint()[at] = std::max(to.origins[at], from.origins[at]);
      if (!t.run.options.strict) continue;
      std::fill_n(to.taint() + first, passed,
                  t.run.memory.origins.trace({kInactiveLane, nullptr, t.site(), -1}));
    }
    to.settle();
  });
}

// plsc.scan_count. The op gives the mask of each value's last lane first.
void tpu_scan_count(SubcoreBinder& b, const ir::Operation& op) {
  ir::require(op.result_type(1).element == ir::ElementType::kI32, "the counts are i32");
  b.emit([rows = Rows(b, op.operand_type(1), op.operands[0]), values = b.operand(1),
          last = b.result(0), counts = b.result(1)](Thread& t) {
    t.tainted(last) = t.tainted(counts) = false;
    for (int64_t first = 0; first < values.count; first += rows.length) {
      const std::span<const uint8_t> mask = rows.mask(t, first);
      semantics::count_repeats(values.width, t.data(values) + first * values.width, mask,
                               reinterpret_cast<int32_t*>(t.data(counts)) + first,
                               reinterpret_cast<uint8_t*>(t.data(last)) + first);
      if (ir::is_float(values.element) || std::ranges::count(mask, 0) > 0) note_inference(t);
      // A count depends on the lanes before it, and the mark on those after it too.
      const Origin worst = rows.worst_origin(t, values, first);
      rows.for_each_prefix(t, values, first, [&](int64_t at, Origin so_far) {
        if (mask[at - first] == 0 && rows.origin(t, values, at) == kDefined) return;
        t.vector(counts).taint()[at] = so_far;
        t.vector(last).taint()[at] = worst;
      });
    }
  });
}

// plsc.sort_key_val and lax.sort.
void tpu_sort(SubcoreBinder& b, const ir::Operation& op) {
  const ir::Type& type = op.operand_type(0);
  ir::require(op.result_type(1) == type && op.result_type(2) == op.operand_type(1),
              "the results have the operands' types");
  if (type.rank() != 1 || ir::bit_width(type.element) != 32)
    throw Unsupported("keys that are no vector of 32-bit numbers");
  b.emit([rows = Rows(b, type, op.optional(2)), descending = op.int_or("descending", 0) != 0,
          keys = b.operand(0), values = b.operand(1), results = b.results()](Thread& t) {
    const auto* bits = reinterpret_cast<const uint32_t*>(t.data(keys));
    const std::span<const uint8_t> mask = rows.mask(t, 0);
    const bool are_floats = ir::is_float(keys.element);
    const std::vector<int> lanes = semantics::sorted_lanes(bits, are_floats, mask, descending);
    for (const Slot& result : results) t.tainted(result) = false;
    for (int64_t i = 0; i < keys.count; ++i) {
      t.data(results[0])[i] = std::byte{mask[lanes[i]]};
      copy_elements(t.vector(keys), lanes[i], t.vector(results[1]), i, keys.width);
      copy_elements(t.vector(values), lanes[i], t.vector(results[2]), i, values.width);
    }
    Origin worst = rows.worst_origin(t, keys, 0);
    if (worst == kDefined && are_floats && semantics::has_unordered_floats(bits, mask)) {
      note_inference(t);
      if (t.run.options.strict)
        worst = t.run.memory.origins.trace({kUnknownOrder, nullptr, t.site(), -1});
    }
    for (size_t i = 0; i < results.size() && worst != kDefined; ++i)
      std::fill_n(t.vector(results[i]).taint(), keys.count, worst);
  });
}

// plsc.all_reduce_population_count, and all_reduce_ffs, which gives the lane count if none is set.
void tpu_all_reduce(SubcoreBinder& b, const ir::Operation& op) {
  const ir::Type &mask_type = op.operand_type(0), &type = op.result_type();
  const std::string_view kind = op.at("kind").as_text();
  const int64_t lanes = mask_type.count();
  if (mask_type.element != ir::ElementType::kI1 || type.element != ir::ElementType::kI32 ||
      mask_type.rank() == 0 || mask_type.shape.back() != lanes ||
      (kind != "sum" && kind != "find_first_set"))
    throw Unsupported("only the count or the first set lane of one mask is modelled");
  if (op.code == ir::OpCode::tpu_all_reduce && type.count() != lanes)
    throw Unsupported("nothing shows what a `reduce` other than 1 gives");
  b.emit([counts = kind == "sum", mask = b.operand(0), result = b.result()](Thread& t) {
    const Vector flags = t.vector(mask), to = t.vector(result);
    const std::byte* end = flags.data + flags.count;
    const int64_t value =
        counts ? std::count(flags.data, flags.data + flags.count, std::byte{1})
               : std::find<const std::byte*>(flags.data, end, std::byte{1}) - flags.data;
    std::fill_n(reinterpret_cast<int32_t*>(to.data), to.count, value);
    *to.tainted = false;
    if (!*flags.tainted) return;
    const int64_t deciding = counts ? flags.count : std::min(value + 1, flags.count);
    std::fill_n(to.taint(), to.count, *std::max_element(flags.origins, flags.origins + deciding));
    to.settle();
  });
}

// plsc.pack: interleaved gives a0, b0, a1, b1, ..., and compressed all of a and then all of b.
void tpu_pack_subelements(SubcoreBinder& b, const ir::Operation& op) {
  const ir::Type& half = op.operand_type(0);
  ir::require(op.operand_type(1) == half && op.result_type().count() == 2 * half.count() &&
                  op.at("positions").as_ints() == ir::Shape{0, 1},
              "packs two vectors of one type, in their order");
  b.emit([kernel = converter(b, op), operands = b.slots(op.operands),
          places = std::array{half_of(op, 0, half.count()), half_of(op, 1, half.count())},
          narrow = b.temporary({half.kind, op.result_type().element, half.shape}),
          result = b.result()](Thread& t) {
    t.tainted(result) = false;
    for (size_t i = 0; i < places.size(); ++i) {
      convert(kernel, t.vector(operands[i]), t.vector(narrow));
      for (int64_t lane = 0; lane < narrow.count; ++lane) {
        copy_elements(t.vector(narrow), lane, t.vector(result),
                      places[i].start + lane * places[i].step, narrow.width);
      }
    }
  });
}

// plsc.unpack.
void tpu_unpack_subelements(SubcoreBinder& b, const ir::Operation& op) {
  const ir::Type& half = op.result_type();
  ir::require(op.operand_type(0).count() == 2 * half.count(), "gives half of the elements");
  b.emit([kernel = converter(b, op), place = half_of(op, op.at("index").as_int(), half.count()),
          narrow = b.temporary({half.kind, op.operand_type(0).element, half.shape}),
          packed = b.operand(0), result = b.result()](Thread& t) {
    t.tainted(narrow) = false;
    for (int64_t lane = 0; lane < narrow.count; ++lane) {
      copy_elements(t.vector(packed), place.start + lane * place.step, t.vector(narrow), lane,
                    narrow.width);
    }
    convert(kernel, t.vector(narrow), t.vector(result));
    t.vector(result).settle();
  });
}

// plsc.bitcast, which is NumPy's `view`: a wide element is made of neighbours in the last
// dimension.
void vector_bitcast(SubcoreBinder& b, const ir::Operation& op) {
  const ir::Type &from = op.operand_type(0), &to = op.result_type();
  const int from_bits = ir::bit_width(from.element), to_bits = ir::bit_width(to.element);
  ir::require(from.count() * from_bits == to.count() * to_bits && to.count() > 0,
              "the shapes do not hold the same bits");
  if (from_bits == to_bits) return b.share(op.results[0].get(), b.operand(0));
  if (std::min(from_bits, to_bits) == 1) throw Unsupported("a bitcast of booleans");
  const auto column = [](const ir::Type& type) {
    return ir::Type{type.kind, type.element, {type.count(), 1}};
  };
  b.emit([from = column(from), to = column(to), has_whole_bytes = std::min(from_bits, to_bits) >= 8,
          source = b.operand(0), result = b.result()](Thread& t) {
    if (has_whole_bytes) {
      std::memcpy(t.data(result), t.data(source), result.count * result.width);
    } else {
      semantics::repack_rows(from, t.data(source), to, t.data(result));
    }
    t.tainted(result) = false;
    if (!t.tainted(source)) return;
    const int64_t parts = std::max(source.count, result.count);
    Origin* origins = t.vector(result).taint();
    for (int64_t i = 0; i < parts; ++i) {
      Origin& origin = origins[i * result.count / parts];
      origin = std::max(origin, t.vector(source).origins[i * source.count / parts]);
    }
  });
}

}  // namespace plsim::sim::sparsecore
