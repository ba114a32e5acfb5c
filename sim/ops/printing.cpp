#include "sim/ops/printing.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "semantics/formats.h"
#include "sim/exec/thread.h"

namespace plsim::sim {
namespace {

bool is_undefined(const Vector& value, int64_t index) {
  return *value.tainted && value.origins[index] != kDefined;
}

std::string xla_name(ir::ElementType element) {
  if (element == ir::ElementType::kI1) return "pred";
  if (ir::is_integer(element)) return fmt::format("s{}", ir::bit_width(element));
  return boost::to_lower_copy(std::string(ir::name(element)));
}

// A float gets the fewest digits that read back as the same value.
std::string literal_element(const Vector& value, ir::ElementType element, int64_t index) {
  if (!ir::is_float(element) || is_undefined(value, index))
    return element_text(value, element, index, false);
  const std::byte* at = value.data + index * ir::storage_bytes(element);
  return fmt::to_string(
      static_cast<float>(semantics::decode(element, semantics::load_bits(at, element))));
}

// The part of shape `shape` whose first element is `next`, which is moved past it.
std::string nested_text(const Vector& value, ir::ElementType element,
                        std::span<const int64_t> shape, int64_t& next) {
  if (shape.empty()) return literal_element(value, element, next++);
  std::vector<std::string> parts;
  for (int64_t i = 0; i < shape[0]; ++i)
    parts.push_back(nested_text(value, element, shape.subspan(1), next));
  if (shape.size() == 1) return fmt::format("{{ {} }}", fmt::join(parts, ", "));
  const char* indent = shape.size() == 2 ? "  " : "";
  return fmt::format("{{\n{}{}\n}}", indent, fmt::join(parts, fmt::format(",\n{}", indent)));
}

}  // namespace

std::string element_text(const Vector& value, ir::ElementType element, int64_t index,
                         bool is_unsigned) {
  if (is_undefined(value, index)) return "undefined";
  const std::byte* at = value.data + index * ir::storage_bytes(element);
  const uint64_t bits = semantics::load_bits(at, element);
  if (ir::is_float(element)) return fmt::format("{:f}", semantics::decode(element, bits));
  return is_unsigned ? fmt::to_string(bits) : fmt::to_string(load_integer(at, element));
}

std::string literal_text(const Vector& value, const ir::Type& type) {
  int64_t next = 0;
  return fmt::format("{}[{}] {}", xla_name(type.element), fmt::join(type.shape, ","),
                     nested_text(value, type.element, type.shape, next));
}

}  // namespace plsim::sim
