#include <boost/algorithm/hex.hpp>
#include <charconv>

#include "ir/verifier_rules.h"
#include "semantics/formats.h"
#include "semantics/rearrange.h"
#include "sim/exec/run.h"
#include "sim/ops/ops.h"

namespace plsim::sim {
namespace {

using Bytes = std::vector<uint8_t>;

uint64_t literal_bits(const ir::Attribute& literal, ir::ElementType element) {
  if (ir::is_integer(element) || literal.text.starts_with("0x")) {
    const int unused = 64 - ir::bit_width(element);
    return static_cast<uint64_t>(literal.as_int()) << unused >> unused;
  }
  double value = 0;
  const char* end = literal.text.data() + literal.text.size();
  const auto [stop, error] = std::from_chars(literal.text.data(), end, value);
  ir::require(error == std::errc() && stop == end, "expected a floating-point number");
  return semantics::encode(element, value);
}

void append_literal(const ir::Attribute& literal, ir::ElementType element, Bytes& bytes) {
  if (literal.kind == ir::Attribute::Kind::kList) {
    for (const ir::Attribute& item : literal.items) append_literal(item, element, bytes);
  } else if (literal.kind == ir::Attribute::Kind::kString) {
    // MLIR writes a large constant as its bytes in hexadecimal.
    ir::require(
        literal.text.starts_with("0x") && literal.text.size() % 2 == 0 &&
            literal.text.find_first_not_of("0123456789abcdefABCDEF", 2) == std::string::npos,
        "expected bytes in hexadecimal");
    boost::algorithm::unhex(literal.text.substr(2), std::back_inserter(bytes));
    if (const int bits = ir::bit_width(element); bits < 8) {
      for (uint8_t& byte : bytes) byte &= (1 << bits) - 1;
    }
  } else {
    const size_t end = bytes.size();
    bytes.resize(end + ir::storage_bytes(element));
    semantics::store_bits(&bytes[end], element, literal_bits(literal, element));
  }
}

// Fills the result from `pattern`, which has the shape `from` and broadcasts to the result's.
void emit_pattern(Binder& b, const ir::Type& type, Bytes pattern, const ir::Shape& from) {
  b.emit([plan = semantics::Rearrangement::broadcast(from, type.shape),
          pattern = std::move(pattern), result = b.result()](Thread& t) {
    plan.apply(pattern.data(), t.data(result), result.width);
    t.tainted(result) = false;
  });
}

}  // namespace

void arith_constant(Binder& b, const ir::Operation& op) {
  const ir::Attribute& value = op.at("value");
  const ir::Type& type = op.result_type();
  if (value.kind == ir::Attribute::Kind::kNumber) {
    ir::require(type.rank() == 0, "a vector needs dense<...>");
    return b.share(op.results[0].get(),
                   b.scalar_constant(type.element, literal_bits(value, type.element)));
  }
  Bytes bytes;
  append_literal(value.items[0], type.element, bytes);
  const bool is_splat = std::ssize(bytes) == ir::storage_bytes(type.element);
  ir::require(is_splat || std::ssize(bytes) == type.bytes(), "wrong number of elements");
  emit_pattern(b, type, std::move(bytes), is_splat ? ir::Shape() : type.shape);
}

// lax.broadcasted_iota.
void tpu_iota(Binder& b, const ir::Operation& op) {
  const ir::Type& type = op.result_type();
  const int64_t dimension = op.at("dimensions").as_ints()[0];
  ir::Shape from(type.rank(), 1);
  from[dimension] = type.shape[dimension];
  if (from[dimension] > (1 << 20)) throw Unsupported("more than 2^20 indices along one axis");
  Bytes bytes;
  for (int64_t i = 0; i < from[dimension]; ++i) {
    append_literal({.kind = ir::Attribute::Kind::kNumber, .text = std::to_string(i)}, type.element,
                   bytes);
  }
  emit_pattern(b, type, std::move(bytes), from);
}

// The device's row-major position in the mesh.
void tpu_device_id(Binder& b, const ir::Operation&) {
  b.emit([result = b.result()](Thread& t) {
    t.set_integer(result, t.run.devices[t.agent.device].id);
  });
}

}  // namespace plsim::sim
