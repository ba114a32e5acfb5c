#include "sim/exec/memory_system.h"

#include <fmt/format.h>

#include "sim/exec/run.h"

namespace plsim::sim {
namespace {

std::string describe(const View::Overhang& overhang) {
  const Range& range = overhang.range;
  const std::string taken =
      range.size == 1   ? fmt::format("index {}", range.start)
      : range.step == 1 ? fmt::format("indices {} to {}", range.start, range.start + range.size - 1)
                        : fmt::format("indices {} to {} in steps of {}", range.start,
                                      advance(range.start, range.size - 1, range.step), range.step);
  return fmt::format("{} of dimension {}, which has size {}", taken, overhang.axis, overhang.limit);
}

}  // namespace

const Finding& MemorySystem::report_out_of_bounds(const Site& site, const View& view,
                                                  std::string_view verb) {
  const Allocation& allocation = view.buffer->allocation;
  return run_.findings.report({Kind::kOutOfBounds, site.op, &allocation}, [&] {
    Finding finding{.message = fmt::format("an access leaves `{}`: it takes {}", allocation.name,
                                           describe(view.overhang)),
                    .places = {run_.place(site, fmt::format("{} `{}`", verb, allocation.name))},
                    .help =
                        "clamp the index or shorten the window; a select on the result does not "
                        "keep the access from happening",
                    .is_fatal = !view.buffer->data};
    if (view.overhang.op) {
      const Place window = run_.place({view.overhang.op, site.agent}, "takes the window");
      if (window.lines != finding.places[0].lines) finding.places.push_back(window);
    }
    return finding;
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
          fmt::format("`{}` is read through another member of its RefUnion than wrote it, "
                      "and JAX infers the transforms of one of them; state them on both",
                      buffer.allocation.name));
    });
  }
}

void MemorySystem::observe(const Access& access, Reach reach) {
  const Footprint& footprint = access.footprint;
  if (access.view.is_padded)
    reach = access.kind == AccessKind::kRead ? Reach::kTilePadding : Reach::kInBounds;
  if (footprint.clipped && reach != Reach::kAnywhere &&
      (reach == Reach::kInBounds || footprint.beyond_padding)) {
    const char* verb = access.kind == AccessKind::kRead ? "reads" : "writes";
    if (report_out_of_bounds(access.site, access.view, verb).is_error) throw Halt();
  }
  if (access.view.layout != 0) check_layout(access);
  if (access.kind == AccessKind::kWrite && access.via < Via::kLaunchEntry) evict_overlays(access);
  run_.notify(&Observer::on_access, access);
}

void MemorySystem::evict_overlays(const Access& write) {
  const Buffer& written = *write.view.buffer;
  for (const Allocation* allocation : written.allocation.overlays) {
    Buffer& buffer = run_.buffer(*allocation, written.device, written.unit);
    const View whole(buffer);
    second_.resolve(whole);
    observe({write.site, AccessKind::kWrite, Via::kReuse, write.timeline, whole, second_},
            Reach::kAnywhere);
    buffer.forget(kOverlaid);
  }
}

void MemorySystem::load(Thread& thread, const View& from, const Vector& to) {
  ++run_.counters.loads;
  announce(thread, from, AccessKind::kRead, Via::kThread, Reach::kInBounds, nullptr);
  read(first_, to, Fill::kUndefined, origins, thread.site());
}

void MemorySystem::store(Thread& thread, const Vector& from, const View& to, Via via,
                         const uint8_t* mask) {
  ++run_.counters.stores;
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

void MemorySystem::hand_over(const Site& site, const Timeline& timeline, Buffer& buffer, Via via) {
  const View whole(buffer);
  first_.resolve(whole);
  observe({site, AccessKind::kWrite, via, timeline, whole, first_}, Reach::kAnywhere);
}

void MemorySystem::get(const Site& site, const View& from, const Vector& to) {
  first_.resolve(from);
  read(first_, to, Fill::kUndefined, origins, site);
}

std::byte* MemorySystem::address(const View& view) {
  first_.resolve(view);
  return in_place(first_);
}

Vector MemorySystem::borrow(const Site& site, const View& from, Scratch& scratch) {
  from.buffer->catch_up();
  Vector value = scratch.reserve(from.count(), from.element);
  if (std::byte* data = address(from)) {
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
  ++run_.counters.copies;
  run_.counters.bytes_copied += to.packed_bytes();
  if (from.buffer->device != to.buffer->device) run_.counters.remote_bytes += to.packed_bytes();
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
  if (ir::is_float(to.element)) run_.scheduler.touch(to.buffer->id);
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
  report_out_of_bounds(thread.site(), view, "uses");
  throw Halt();
}

}  // namespace plsim::sim
