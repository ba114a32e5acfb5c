#include <fmt/ranges.h>

#include "sim/report/facts.h"

namespace plsim::sim {
namespace {

std::string size_text(int64_t bytes) {
  constexpr double kKiB = 1024;
  const auto value = static_cast<double>(bytes);
  if (value < kKiB) return fmt::format("{} bytes", bytes);
  return value < kKiB * kKiB ? fmt::format("{:.4g} KiB", value / kKiB)
                             : fmt::format("{:.4g} MiB", value / kKiB / kKiB);
}

}  // namespace

std::string text_of(const Cell& cell) {
  if (cell.index.empty()) return cell.buffer;
  return fmt::format("{}[{}]", cell.buffer, fmt::join(cell.index, ", "));
}

std::string text_of(const Elements& elements) {
  std::vector<std::string> ranges;
  int64_t box = 1;
  for (size_t d = 0; d < elements.low.size(); ++d) {
    const int64_t low = elements.low[d], high = elements.high[d];
    box *= high - low;
    ranges.push_back(high - low == 1 ? fmt::to_string(low) : fmt::format("{}:{}", low, high));
  }
  return fmt::format(
      "{}`{}{}`{}", elements.count < box ? fmt::format("{} elements of ", elements.count) : "",
      elements.buffer, ranges.empty() ? "" : fmt::format("[{}]", fmt::join(ranges, ", ")),
      elements.device ? fmt::format(" on device {}", *elements.device) : "");
}

Wording word(const AccessOutsideRef& access) {
  const auto last = static_cast<int64_t>(access.first + (access.count - uint64_t{1}) * access.step);
  std::string taken = access.count == 1 ? fmt::format("index {}", access.first)
                                        : fmt::format("indices {} to {}", access.first, last);
  if (access.count != 1 && access.step != 1) taken += fmt::format(" in steps of {}", access.step);
  const char* verb = !access.kind ? "uses" : access.kind == AccessKind::kRead ? "reads" : "writes";
  Wording wording{
      .message =
          fmt::format("an access leaves `{}`: it takes {} of dimension {}, which has size {}",
                      access.ref, taken, access.axis, access.size),
      .places = {{access.access, fmt::format("{} `{}`", verb, access.ref)}},
      .help =
          "clamp the index or shorten the window; a select on the result does not keep the "
          "access from happening"};
  if (access.window && access.window->lines != access.access.lines)
    wording.places.push_back({*access.window, "takes the window"});
  return wording;
}

Wording word(const IndexOutsideRef& index) {
  Wording wording{
      .message = fmt::format("an access leaves `{}`: {} {} has the index {} in dimension {}, which "
                             "has size {}",
                             index.ref, index.is_of_dma ? "offset" : "lane", index.lane,
                             index.index, index.axis, index.size),
      .places = {{index.access,
                  fmt::format("{} `{}`", index.kind == AccessKind::kRead ? "reads" : "writes",
                              index.ref)}},
      .notes = {"the chip neither wraps nor clamps an index"},
      .help = index.is_of_dma
                  ? "clamp the offsets, or skip padding with plsc.Indices(ids, ignored_value=...)"
                  : "clamp the index, or mask the lane off"};
  if (!index.is_skipped) return wording;
  wording.notes = {
      "it is skipped, and that it then may lie anywhere is an inference, which a "
      "strict run does without"};
  wording.help = "keep it inside the ref all the same";
  return wording;
}

Wording word(const BlockOutsideArray& block) {
  return {.message = fmt::format("the index map of `{}` gives ({}), a block that starts at {} in "
                                 "dimension {}, which has size {}",
                                 block.array, fmt::join(block.block, ", "), block.first, block.axis,
                                 block.size),
          .places = {{block.index_map, "maps this step to that block"}},
          .help = "an index map returns indices of blocks, not of elements"};
}

Wording word(const SpilledCopy& copy) {
  return {.message = fmt::format("a copy moves {} bytes of `{}`, and its window has {} in bounds",
                                 copy.moved, copy.array, copy.inside),
          .places = {{copy.start, "starts the copy"}},
          .notes = {"JAX makes a contiguous copy a plain bulk copy, which is cut off only at the "
                    "array's end: past the end of a row it goes on in the next, and from before "
                    "the array's start it moves nothing"},
          .help = "keep the window in bounds, or pad the array"};
}

Wording word(const UnequalCopy& copy) {
  return {.message = fmt::format("a DMA copies {} elements of `{}` to {} elements of `{}`",
                                 copy.source_count, copy.source, copy.target_count, copy.target),
          .places = {{copy.start, "starts the DMA"}},
          .help = "give both windows the same shape"};
}

Wording word(const NoSuchIndex& index) {
  return {.message = fmt::format("there is no {} {}: they go from 0 to {}", index.noun, index.index,
                                 index.count - 1),
          .places = {{index.use, fmt::format("addresses {} {}", index.noun, index.index)}},
          .help = "wrap the index around; the remainder of a negative number is negative"};
}

Wording word(const MisalignedAddress& address) {
  return {.message = fmt::format("{} starts {} bytes into `{}`, and PTX needs a multiple of {}",
                                 address.via == Via::kTma ? "a TMA copy" : "a multimem access",
                                 address.offset, address.ref, address.alignment),
          .places = {{address.access, fmt::format("accesses `{}`", address.ref)}},
          .help =
              "start the window at an aligned element, and take the part you need from the "
              "result"};
}

Wording word(const StartInsideTile& start) {
  return {.message = fmt::format("a window of `{}` starts at {}, inside a tile of {}", start.ref,
                                 start.start, start.tile),
          .places = {{start.access, fmt::format("accesses `{}`", start.ref)}},
          .notes = {start.is_in_smem
                        ? "JAX rounds the start of a window of tiled SMEM to a whole tile"
                        : "a copy of tiled SMEM moves whole tiles of the array, and cuts off what "
                          "leaves a tile"},
          .help = "start at a multiple of the tile, or use tiles of one row"};
}

Wording word(const MemoryExceeded& excess) {
  using enum MemoryExceeded::Bound;
  const std::string bound = excess.bound == kChip          ? fmt::format("{} has", excess.chip)
                            : excess.bound == kStatedLimit ? "vmem_limit_bytes allows"
                                                           : "the default limit is";
  std::vector<std::string> uses;
  uses.reserve(excess.largest.size());
  for (const MemoryExceeded::Use& use : excess.largest) {
    uses.push_back(fmt::format("`{}` {}{}", use.name, size_text(use.bytes),
                               use.buffers > 1 ? fmt::format(" in {} buffers", use.buffers) : ""));
  }
  return {
      .message =
          fmt::format("the kernel needs at least {} of {}, and {} {}", size_text(excess.needed),
                      excess.memory, bound, size_text(excess.allowed)),
      .places = {{excess.kernel, "allocates it"}},
      .notes = {fmt::format("the largest{}: {}", excess.is_padded ? ", padded to whole tiles" : "",
                            fmt::join(uses, ", "))},
      .help = excess.bound == kChip ? "use smaller blocks or less scratch"
                                    : "use smaller blocks, or raise vmem_limit_bytes"};
}

Wording word(const BlockRevisit& revisit) {
  return {.message = fmt::format("block ({}) of `{}` is visited again after it was written back",
                                 fmt::join(revisit.block, ", "), revisit.array),
          .places = {{revisit.first_visit, "visits it first"},
                     {revisit.second_visit, "comes back to it"}},
          .notes = {"an output block is never fetched, so the second visit starts from garbage and "
                    "overwrites the first"},
          .help = "make the grid dimensions that the index map ignores the last ones"};
}

Wording word(const ReadThroughAlias& read) {
  if (read.is_in_one_step) {
    return {.message = fmt::format(
                "the kernel reads the input `{}` after writing its aliased output", read.array),
            .places = {{read.read, "reads the input"}},
            .notes = {"plsim gives the new values; the chip gives the old ones unless XLA keeps "
                      "the array in VMEM"},
            .help = "read the input first, or read the output"};
  }
  return {.message = fmt::format("a step reads from the input block of `{}` what an earlier step "
                                 "wrote to its aliased output block",
                                 read.array),
          .places = {{read.read, "reads the input"}},
          .notes = {"plsim gives the new values, as tests that pass on TPUs need; nothing "
                    "documents that, and JAX's interpreters give the old ones"},
          .help = "read the input on the first step of a visit only, and the output after that"};
}

}  // namespace plsim::sim
