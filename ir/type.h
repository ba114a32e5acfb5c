#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plsim::ir {

// Integers are signless, as in MLIR: an op decides how to read them.
enum class ElementType : uint8_t {
  kI1,
  kI2,
  kI4,
  kI8,
  kI16,
  kI32,
  kI64,
  kIndex,
  kF4E2M1FN,
  kF8E4M3FN,
  kF8E4M3B11FNUZ,
  kF8E5M2,
  kF8E8M0FNU,
  kF16,
  kBF16,
  kF32,
  kF64,
  kSemaphore,
  kDmaSemaphore,
  kBarrier,
};

std::string_view name(ElementType type);
std::optional<ElementType> element_type_named(std::string_view name);
inline constexpr uint8_t kBitWidths[] = {1, 2, 4, 8,  16, 32, 64, 64, 4, 8,
                                         8, 8, 8, 16, 16, 32, 64, 8,  8, 8};
constexpr int bit_width(ElementType type) { return kBitWidths[static_cast<size_t>(type)]; }
// Bytes of one element in plsim's buffers. A type below 8 bits takes the low bits of one byte,
// and the other bits are zero.
constexpr int storage_bytes(ElementType type) { return (bit_width(type) + 7) / 8; }
constexpr bool is_integer(ElementType type) { return type <= ElementType::kIndex; }
constexpr bool is_float(ElementType type) { return !is_integer(type) && type <= ElementType::kF64; }
constexpr bool is_semaphore(ElementType type) {
  return type == ElementType::kSemaphore || type == ElementType::kDmaSemaphore;
}
inline bool is_number(ElementType type) { return is_integer(type) || is_float(type); }

enum class MemorySpace : uint8_t {
  kMain,
  kVmem,
  kSmem,
  kSemaphore,
  kRegisters,
  kOther,
  kTmem,
  kSharedVmem
};

using Shape = std::vector<int64_t>;
inline constexpr int64_t kDynamic = INT64_MIN;
inline constexpr size_t kMaxRank = 10;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

int64_t element_count(std::span<const int64_t> shape);
// The index of the element at a row-major position.
Shape unravel(int64_t position, std::span<const int64_t> shape);

constexpr int64_t round_up(int64_t size, int64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

struct Type {
  enum class Kind : uint8_t { kScalar, kVector, kMemRef };

  Kind kind = Kind::kScalar;
  ElementType element = ElementType::kI32;
  Shape shape;
  std::string space_attribute;  // of a memref, as written: #tpu.memory_space<vmem>

  bool is_memref() const { return kind == Kind::kMemRef; }
  bool is_dynamic() const;
  size_t rank() const { return shape.size(); }
  int64_t count() const { return element_count(shape); }
  int64_t bytes() const { return count() * storage_bytes(element); }
  MemorySpace space() const;
  bool operator==(const Type&) const = default;
};

std::string to_string(const Type& type);

}  // namespace plsim::ir
