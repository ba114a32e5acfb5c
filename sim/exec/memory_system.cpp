#include "sim/exec/memory_system.h"

#include <fmt/format.h>

#include "sim/exec/run.h"

namespace plsim::sim {
namespace {

// What is known of a kernel before it runs comes from the effects in ir/ops.def.
void audit_effects(const Access& access) {
  const ir::Effects& effects = access.site.op->effects();
  const ir::Groups declared = access.kind == AccessKind::kRead ? effects.reads
                              : access.via == Via::kSignal     ? effects.signals
                                                               : effects.writes;
  if (declared == 0 && !effects.has(ir::Effects::kSteers))
    throw std::logic_error(access.site.op->name + " makes an access that its row does not declare");
}

}  // namespace

const Finding& MemorySystem::report_out_of_bounds(const Site& site, const View& view,
                                                  std::optional<AccessKind> kind) {
  const Allocation& allocation = view.buffer->allocation;
  return run_.findings.report({site.op, &allocation}, [&] {
    const auto& [window, axis, range, limit] = view.overhang;
    return AccessOutsideRef{
        .ref = allocation.name,
        .kind = kind,
        .axis = axis,
        .first = range.start,
        .count = range.size,
        .step = range.step,
        .size = limit,
        .access = run_.place(site),
        .window = window ? std::optional(run_.place({window, site.agent})) : std::nullopt};
  });
}

void MemorySystem::check_layout(const Access& access) const {
  Buffer& buffer = *access.view.buffer;
  for (const Interval range : access.footprint.intervals()) {
    if (access.kind == AccessKind::kWrite) {
      buffer.written_layouts.assign(range, access.view.layout);
      continue;
    }
    buffer.written_layouts.for_each(range, [&](Interval, int layout) {
      if (layout == access.view.layout) return;
      throw Unsupported(
          fmt::format("`{}` is read through another member of its RefUnion than wrote it, and {}",
                      buffer.allocation.name,
                      buffer.allocation.space == ir::MemorySpace::kTmem
                          ? "one of them holds scales, or elements of less than a byte"
                          : "JAX infers the transforms of one of them; state them on both"));
    });
  }
}

void MemorySystem::observe(const Access& access, Reach reach) {
  const Footprint& footprint = access.footprint;
  if (access.view.is_padded)
    reach = access.kind == AccessKind::kRead ? Reach::kTilePadding : Reach::kInBounds;
  if (footprint.clipped && reach != Reach::kAnywhere &&
      (reach == Reach::kInBounds || footprint.beyond_padding)) {
    if (report_out_of_bounds(access.site, access.view, access.kind).is_error()) throw Halt();
  }
  audit_effects(access);
  if (Staging* staging = access.view.buffer->staging.get()) {
    for (const Interval bytes : access.footprint.intervals())
      staging->reach(bytes, access.kind != AccessKind::kRead);
  }
  if (access.view.layout != 0) check_layout(access);
  if (access.kind == AccessKind::kWrite) evict_overlays(access);
  run_.notify(&Observer::on_access, access);
}

void MemorySystem::evict_overlays(const Access& write) {
  const Buffer& written = *write.view.buffer;
  for (const Allocation* allocation : written.allocation.overlays) {
    Buffer& buffer = run_.buffers.at(*allocation, written.device, written.unit);
    hand_over(write.site, write.timeline, buffer, Boundary::kReuse);
    buffer.forget(kOverlaid);
  }
}

void MemorySystem::load(Thread& thread, const View& from, const Vector& to) {
  ++run_.tally.counters.loads;
  announce(thread, from, AccessKind::kRead, Via::kThread, Reach::kInBounds, nullptr);
  read(first_, to, Fill::kUndefined, origins, thread.site());
}

void MemorySystem::load(Thread& thread, const View& from, const Slot& to) {
  if (!to.is_indirect) return load(thread, from, thread.vector(to));
  ++run_.tally.counters.loads;
  announce(thread, from, AccessKind::kRead, Via::kThread, Reach::kInBounds, nullptr);
  std::byte* memory = in_place(first_);
  thread.point(to, memory);
  thread.tainted(to) = false;
  if (!memory) read(first_, thread.vector(to), Fill::kUndefined, origins, thread.site());
}

void MemorySystem::store(Thread& thread, const Vector& from, const View& to, Via via,
                         const uint8_t* mask) {
  ++run_.tally.counters.stores;
  first_.resolve(to);
  if (mask) first_.restrict_to(mask);
  observe({thread.site(), AccessKind::kWrite, via, thread.timeline, to, first_}, Reach::kInBounds);
  write(from, first_);
}

void MemorySystem::announce(Thread& thread, const View& view, AccessKind kind, Via via, Reach reach,
                            const CompletionPtr& completion, uint64_t digest) {
  first_.resolve(view);
  observe({thread.site(), kind, via, thread.timeline, view, first_, completion, digest}, reach);
}

uint64_t MemorySystem::digest(const View& from, const View& to) {
  if (!run_.options.check) return 0;
  first_.resolve(from);
  second_.resolve(to);
  return digest_of_copy(first_, second_);
}

void MemorySystem::hand_over(const Site& site, const Timeline& timeline, const Buffer& buffer,
                             Boundary boundary) {
  run_.notify(&Observer::on_scope, ScopeChange{site, boundary, buffer, &timeline});
}

void MemorySystem::hand_over_at(Boundary boundary, const Buffer& buffer) {
  hand_over({&run_.program.kernel, {.device = buffer.device}}, run_.devices[buffer.device].host,
            buffer, boundary);
}

void MemorySystem::get(const Site& site, const View& from, const Vector& to) {
  first_.resolve(from);
  read(first_, to, Fill::kUndefined, origins, site);
}

bool MemorySystem::update_later(const View& view, Update update) {
  first_.resolve(view);
  return sim::update_later(first_, std::move(update));
}

Vector MemorySystem::borrow(const Site& site, const View& from, Scratch& scratch) {
  from.buffer->catch_up();
  Vector value = scratch.reserve(from.count(), from.element);
  first_.resolve(from);
  if (std::byte* data = in_place(first_)) {
    value.data = data;
  } else {
    read(first_, value, Fill::kUndefined, origins, site);
  }
  return value;
}

void MemorySystem::put(const Vector& from, const View& to) {
  first_.resolve(to);
  write(from, first_);
}

void MemorySystem::copy(const Site& site, const View& from, const View& to, Fill fill) {
  ++run_.tally.counters.copies;
  run_.tally.counters.bytes_copied += to.packed_bytes();
  if (from.buffer->device != to.buffer->device)
    run_.tally.counters.remote_bytes += to.packed_bytes();
  first_.resolve(from);
  second_.resolve(to);
  if (copy_directly(first_, second_)) return;
  const Vector value = scratch_.reserve(first_.count, from.element);
  read(first_, value, fill, origins, site);
  write(value, second_);
}

void MemorySystem::combine(const Site& site, const Vector& from, const View& to,
                           const semantics::AtomicKernel& kernel) {
  // Float sums depend on their order, so the explorer must try both.
  if (ir::is_float(to.element)) run_.actors.touch(to.buffer->id);
  const Vector value = scratch_.reserve(from.count, to.element);
  get(site, to, value);
  kernel(value.data, from.data, from.count);
  value.taint_by(from);
  write(value, first_);
}

int64_t MemorySystem::cell(Thread& thread, const View& view) {
  if (view.count() != 1) throw Unsupported("expected a ref to one semaphore or barrier");
  if (view.in_bounds() && !view.parent) return view.offset;
  first_.resolve(view);
  if (!first_.clipped) return first_.stripes[0].memory;
  report_out_of_bounds(thread.site(), view, std::nullopt);
  throw Halt();
}

}  // namespace plsim::sim
