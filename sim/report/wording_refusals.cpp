#include <fmt/format.h>

#include "sim/report/facts.h"

namespace plsim::sim {
namespace {

std::string source_note(std::string_view source) {
  return fmt::format("plsim cannot run the compiler, whose rules change; this one is from {}",
                     source);
}

struct TileWords {
  std::string problem;
  std::string_view source;
  std::string fix;
};

TileWords words_for(const BrokenTileRule& broken) {
  using enum BrokenTileRule::Rule;
  constexpr std::string_view kVerifier = "the open verifier of tpu.memref_slice";
  const std::string_view unit = broken.is_of_rows ? "row" : "column";
  const std::string start =
      broken.value
          ? fmt::format("it starts at {} {}, which is no multiple of {}", unit, *broken.value,
                        broken.tile)
          : fmt::format("nothing proves that its first {} is a multiple of {}", unit, broken.tile);
  const std::string promise =
      broken.value ? "start on a tile, and take the part you need from the value"
                   : fmt::format("if it is one, say so with pl.multiple_of(x, {})", broken.tile);
  switch (broken.rule) {
    case kStrided:
      break;
    case kAccessStart:
      return {start, "XLA's error E2003, and the last open version of Mosaic's passes", promise};
    case kSliceStart:
      return {start, kVerifier, promise};
    case kSliceSize:
      return {broken.value ? fmt::format("its {} {}s are not whole tiles of {}", *broken.value,
                                         unit, broken.tile)
                           : fmt::format("nothing proves that its {}s are whole tiles of {}", unit,
                                         broken.tile),
              kVerifier, broken.value ? "take whole tiles, or the whole dimension" : promise};
    case kBlock:
      return {fmt::format("its blocks have {} rows, and XLA keeps the array in tiles of {}",
                          broken.value.value_or(0), broken.tile),
              "XLA's error E2002, and JAX's get_sublane_tiling",
              fmt::format("give blocks a multiple of {} rows", broken.tile)};
    case kReshape:
      return {"a reshape of a ref changes its last dimension",
              "the open verifier of tpu.memref_reshape",
              "reshape the array before the launch, or the value after the load"};
  }
  return {"a strided access needs 32-bit elements, at most 128 columns and no stride along them",
          "jax-ml/jax issue 29520, and the last open version of Mosaic's passes",
          "bitcast the ref to 32 bits, and reshape it to 128 columns"};
}

}  // namespace

Wording word(const BrokenTileRule& broken) {
  const TileWords words = words_for(broken);
  return {.message = fmt::format("the TPU compiler may refuse this use of `{}`: {}", broken.ref,
                                 words.problem),
          .places = {{broken.place, fmt::format("uses `{}`", broken.ref)}},
          .notes = {source_note(words.source)},
          .help = words.fix};
}

Wording word(const RefusedOp& refused) {
  return {.message = fmt::format("the compiler for {} may refuse {}", refused.chip, refused.what),
          .places = {{refused.place, "is here"}},
          .notes = {source_note(refused.source)},
          .help = std::string(refused.fix)};
}

}  // namespace plsim::sim
