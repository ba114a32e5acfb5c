#include "ir/type.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace plsim::ir {
namespace {

// In the order of ElementType.
constexpr std::array<std::string_view, 20> kElements = {"i1",
                                                        "i2",
                                                        "i4",
                                                        "i8",
                                                        "i16",
                                                        "i32",
                                                        "i64",
                                                        "index",
                                                        "f4E2M1FN",
                                                        "f8E4M3FN",
                                                        "f8E4M3B11FNUZ",
                                                        "f8E5M2",
                                                        "f8E8M0FNU",
                                                        "f16",
                                                        "bf16",
                                                        "f32",
                                                        "f64",
                                                        "!tpu.semaphore",
                                                        "!tpu.dma_semaphore",
                                                        "!plsim.barrier"};

}  // namespace

std::string_view name(ElementType type) { return kElements[static_cast<size_t>(type)]; }

std::optional<ElementType> element_type_named(std::string_view name) {
  for (size_t i = 0; i < kElements.size(); ++i) {
    if (kElements[i] == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

bool Type::is_dynamic() const { return std::count(shape.begin(), shape.end(), kDynamic) > 0; }

Shape unravel(int64_t position, std::span<const int64_t> shape) {
  Shape index(shape.size());
  for (size_t d = shape.size(); d-- > 0; position /= shape[d]) index[d] = position % shape[d];
  return index;
}

MemorySpace Type::space() const {
  const size_t begin = space_attribute.find('<') + 1;
  const size_t end = space_attribute.find_first_of(",>");
  const std::string space = space_attribute.substr(begin, end - begin);
  if (space.empty() || space == "any" || space == "hbm" || space == "gmem" || space == "host") {
    return MemorySpace::kMain;
  }
  if (space == "vmem") return MemorySpace::kVmem;
  if (space == "vmem_shared") return MemorySpace::kSharedVmem;
  if (space == "smem") return MemorySpace::kSmem;
  if (space == "semaphore_mem") return MemorySpace::kSemaphore;
  if (space == "tmem") return MemorySpace::kTmem;
  if (space == "registers") return MemorySpace::kRegisters;
  return MemorySpace::kOther;
}

std::string to_string(const Type& type) {
  if (type.kind == Type::Kind::kScalar) return std::string(name(type.element));
  std::string text = type.is_memref() ? "memref<" : "vector<";
  for (int64_t size : type.shape) text += (size == kDynamic ? "?" : std::to_string(size)) + "x";
  text += name(type.element);
  if (!type.space_attribute.empty()) text += ", " + type.space_attribute;
  return text + ">";
}

}  // namespace plsim::ir
