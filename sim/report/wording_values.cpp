#include <fmt/format.h>

#include "sim/report/facts.h"

namespace plsim::sim {
namespace {

struct Cause {
  const char* reason;  // completes "reads x, which ..."
  const char* remedy;
};

Cause words_for(Origin cause) {
  switch (cause) {
    case kOverhang:
      return {"lies beyond the edge of its array",
              "mask the overhang with jnp.where; multiplying it by zero does not help, since it "
              "may be NaN"};
    case kNotFetched:
      return {"is in an output block that this visit has not written",
              "output blocks are never fetched: write all of the block on the first step of each "
              "visit"};
    case kOverlaid:
      return {"a write to another group of its RefUnion may have overwritten",
              "finish with one group of a RefUnion before writing to another"};
    default:
      return {"nothing has written",
              "write the memory before reading it, or discard those elements with jnp.where"};
  }
}

Wording with_source(Wording wording, const std::optional<UndefinedRead>& source) {
  if (!source) return wording;
  const Cause cause = words_for(source->cause);
  wording.places.push_back(
      {source->read, fmt::format("reads {}`{}`, which {}", source->is_outside ? "a part of " : "",
                                 text_of(source->cell), cause.reason)});
  wording.help = cause.remedy;
  if (source->cause == kNeverWritten && source->is_of_output)
    wording.notes.emplace_back("an output starts undefined, not as zeros");
  return wording;
}

}  // namespace

Wording word(const UndefinedDecision& decision) {
  return with_source({.message = fmt::format("an undefined value decides {}", decision.decides),
                      .places = {{decision.use, "uses it"}}},
                     decision.source);
}

Wording word(const UndefinedOutput& output) {
  const std::string message =
      "the launch ends with undefined values in " + text_of(output.elements);
  if (!output.never_written_by) return with_source({message}, output.source);
  return {.message = message,
          .places = {{*output.never_written_by, "never writes them"}},
          .help = "write every element of the output, or alias it to an input that holds the rest"};
}

Wording word(const FalsePromise& promise) {
  const bool is_size = promise.only_sizes_windows;
  return {.message = fmt::format("{} is not the multiple of {} that it is promised to be",
                                 promise.value, promise.multiple),
          .places = {{promise.promise, "makes the promise"}},
          .notes = {is_size ? "it is only the size of a window: tests that do this pass on TPUs, "
                              "but a DMA may move whole tiles"
                            : "the compiler relies on the promise without checking it, and the "
                              "chip gives wrong data"},
          .help = is_size ? "round the size up to a multiple"
                          : "round the value down to a multiple, or promise less"};
}

Wording word(const FailedCheck& check) {
  return {.message = "a check failed: " + check.message,
          .places = {{check.check, "finds the condition false"}}};
}

}  // namespace plsim::sim
