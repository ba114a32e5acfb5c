#include "sim/memory/movement.h"

#include <cstring>
#include <string_view>

#include "semantics/formats.h"
#include "semantics/rearrange.h"

namespace plsim::sim {
namespace {

using semantics::copy_strided;

void copy_bits(std::byte* to, int64_t to_stride, int to_shift, const std::byte* from,
               int64_t from_stride, int from_shift, const Stripe& stripe) {
  const std::byte mask{static_cast<uint8_t>((1 << stripe.bits) - 1)};
  for (int64_t i = 0; i < stripe.count; ++i, to += to_stride, from += from_stride) {
    *to = (*to & ~(mask << to_shift)) | ((*from >> from_shift) & mask) << to_shift;
  }
}

void gather(const Footprint& from, std::byte* value) {
  from.buffer->catch_up();
  for (const Stripe& s : from.stripes) {
    const std::byte* memory = from.buffer->data + s.memory;
    if (s.bits == 0) {
      copy_strided(value + s.value, s.value_stride, memory, s.memory_stride, s.count, s.width);
    } else {
      copy_bits(value + s.value, s.value_stride, s.value_shift, memory, s.memory_stride,
                s.memory_shift, s);
    }
  }
}

void scatter(const std::byte* value, const Footprint& to) {
  to.buffer->catch_up();
  const std::byte used{static_cast<uint8_t>(
      (1 << std::min(8, ir::bit_width(to.buffer->allocation.type.element))) - 1)};
  for (const Stripe& s : to.stripes) {
    std::byte* memory = to.buffer->data + s.memory;
    if (s.bits == 0) {
      copy_strided(memory, s.memory_stride, value + s.value, s.value_stride, s.count, s.width);
      continue;
    }
    copy_bits(memory, s.memory_stride, s.memory_shift, value + s.value, s.value_stride,
              s.value_shift, s);
    for (int64_t i = 0; i < s.count; ++i) memory[i * s.memory_stride] &= used;
  }
}

bool has_no_bits(Origin cause) { return cause < kFirstTraced && cause != kPassedIn; }

void fill_undefined(std::byte* to, int64_t stride, int64_t count, ir::ElementType element) {
  const uint64_t bits = semantics::undefined_bits(element);
  copy_strided(to, stride, &bits, 0, count, ir::storage_bytes(element));
}

bool has_undefined(Footprint& footprint) {
  if (footprint.buffer->undefined.empty()) return false;
  bool found = false;
  for (const Interval range : footprint.intervals()) {
    footprint.buffer->undefined.for_each(range, [&](Interval, Origin) { found = true; });
  }
  return found;
}

void mark_defined(Footprint& footprint) {
  IntervalMap<Origin>& undefined = footprint.buffer->undefined;
  if (undefined.empty()) return;
  for (const Interval range : footprint.intervals()) undefined.erase(range);
}

// Calls visit(first, count, bytes) for each solid part of a stripe.
template <class Visit>
void for_each_solid(const Stripe& s, Visit visit) {
  if (s.is_contiguous()) return visit(0, s.count, Interval{s.memory, s.memory + s.count * s.width});
  for (int64_t i = 0, at = s.memory; i < s.count; ++i, at += s.memory_stride) {
    visit(i, 1, Interval{at, at + s.width});
  }
}

void read_origins(const Footprint& from, const Vector& to, Origins& origins, const Site& site) {
  const Allocation& allocation = from.buffer->allocation;
  const int size = from.element_bytes;
  Origin* marks = to.taint();
  for (const Stripe& s : from.stripes) {
    const int64_t step = s.value_stride / size;
    for_each_solid(s, [&](int64_t first, int64_t, Interval bytes) {
      from.buffer->undefined.for_each(bytes, [&](Interval part, Origin cause) {
        const int64_t begin = first + (part.begin - bytes.begin) / s.width;
        const int64_t end = first + (part.end - bytes.begin + s.width - 1) / s.width;
        const int64_t cell = part.begin / ir::storage_bytes(allocation.type.element);
        const Origin origin = origins.trace({cause, &allocation, site, cell});
        const int64_t element = s.value / size + begin * step;
        copy_strided(marks + element, step, &origin, 0, end - begin, 1);
        if (has_no_bits(cause)) {
          fill_undefined(to.data + element * size, s.value_stride, end - begin, from.element);
        }
      });
    });
  }
}

void mark_overhang(const Footprint& from, const Vector& to, Origin origin) {
  fill_undefined(to.data, from.element_bytes, to.count, from.element);
  std::fill_n(to.taint(), to.count, origin);
  for (const Stripe& s : from.stripes) {
    copy_strided(to.origins + s.value / from.element_bytes, s.value_stride / from.element_bytes,
                 &kDefined, 0, s.count, 1);
  }
}

void write_origins(const Origin* marks, const Footprint& to) {
  for (const Stripe& s : to.stripes) {
    const Origin* row = marks + s.value / to.element_bytes;
    const int64_t step = s.value_stride / to.element_bytes;
    for_each_solid(s, [&](int64_t first, int64_t count, Interval bytes) {
      for (int64_t begin = 0, end = 0; begin < count; begin = end) {
        const Origin origin = row[(first + begin) * step];
        while (end < count && row[(first + end) * step] == origin) ++end;
        if (origin == kDefined) continue;
        to.buffer->undefined.assign({bytes.begin + begin * s.width, bytes.begin + end * s.width},
                                    origin);
      }
    });
  }
}

bool splits_bytes(const Footprint& footprint) {
  return !footprint.stripes.empty() && footprint.stripes[0].bits != 0;
}

}  // namespace

void read(Footprint& from, const Vector& to, Fill fill, Origins& origins, const Site& site) {
  *to.tainted = false;
  if (from.clipped && fill == Fill::kUndefined) {
    mark_overhang(from, to, origins.trace({kOverhang, &from.buffer->allocation, site, -1}));
  } else if (from.clipped || splits_bytes(from)) {
    std::memset(to.data, 0, to.count * from.element_bytes);
  }
  gather(from, to.data);
  if (has_undefined(from)) read_origins(from, to, origins, site);
}

void write(const Vector& from, Footprint& to) {
  scatter(from.data, to);
  mark_defined(to);
  if (*from.tainted) write_origins(from.origins, to);
}

std::byte* in_place(Footprint& footprint) {
  if (!footprint.is_one_block() || has_undefined(footprint)) return nullptr;
  return footprint.buffer->data + footprint.stripes[0].memory;
}

uint64_t digest_of_copy(Footprint& from, const Footprint& to) {
  if (from.clipped || splits_bytes(from) || has_undefined(from)) return 0;
  thread_local std::string value;
  value.resize(from.count * from.element_bytes);
  gather(from, reinterpret_cast<std::byte*>(value.data()));
  uint64_t digest = std::hash<std::string>()(value);
  for (const Stripe& s : to.stripes) digest = mix(mix(digest, s.memory), s.value);
  return digest | 1;
}

bool update_later(Footprint& footprint, Update update) {
  if (footprint.clipped || splits_bytes(footprint) || has_undefined(footprint)) return false;
  Buffer& buffer = *footprint.buffer;
  if (!buffer.backlog) buffer.backlog = std::make_unique<semantics::Backlog>();
  if (footprint.is_one_block()) {
    buffer.backlog->add([value = buffer.data + footprint.stripes[0].memory,
                         update = std::move(update)] { update(value); });
    return true;
  }
  buffer.backlog->add([data = buffer.data, stripes = footprint.stripes, update = std::move(update),
                       bytes = footprint.count * footprint.element_bytes] {
    const auto value = std::make_unique_for_overwrite<std::byte[]>(bytes);
    for (const Stripe& s : stripes)
      copy_strided(&value[s.value], s.value_stride, data + s.memory, s.memory_stride, s.count,
                   s.width);
    update(value.get());
    for (const Stripe& s : stripes)
      copy_strided(data + s.memory, s.memory_stride, &value[s.value], s.value_stride, s.count,
                   s.width);
  });
  return true;
}

bool copy_directly(Footprint& from, Footprint& to) {
  if (from.clipped || from.buffer == to.buffer || splits_bytes(from) || has_undefined(from)) {
    return false;
  }
  from.buffer->catch_up();
  to.buffer->catch_up();
  if (to.is_one_block()) {
    gather(from, to.buffer->data + to.stripes[0].memory);
  } else if (from.is_one_block()) {
    scatter(from.buffer->data + from.stripes[0].memory, to);
  } else {
    return false;
  }
  mark_defined(to);
  return true;
}

void fill_unwritten(Buffer& buffer) {
  const ir::ElementType element = buffer.allocation.type.element;
  const int size = ir::storage_bytes(element);
  buffer.undefined.for_each({0, buffer.size}, [&](Interval part, Origin cause) {
    if (!has_no_bits(cause)) return;
    const int64_t first = part.begin / size;
    fill_undefined(buffer.data + first * size, size, (part.end + size - 1) / size - first, element);
  });
}

}  // namespace plsim::sim
