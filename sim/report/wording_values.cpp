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
    case kPassedIn:
      return {"was undefined when the launch began",
              "write those elements first, keep within the part that is written, or start from "
              "jnp.zeros"};
    default:
      return {"nothing has written",
              "write the memory before reading it, or discard those elements with jnp.where"};
  }
}

Wording with_provenance(Wording wording, const std::optional<Provenance>& provenance) {
  if (!provenance) return wording;
  wording.places.push_back(
      {provenance->place, provenance->kernel.empty()
                              ? "makes an empty array, which is not one of zeros"
                              : fmt::format("`{}` leaves it undefined", provenance->kernel)});
  return wording;
}

Wording with_source(Wording wording, const std::optional<UndefinedRead>& source) {
  if (!source) return wording;
  if (source->cause == kOutOfRange) {
    wording.places.push_back(
        {source->read, "takes the reciprocal of a value that full_range=False rules out"});
    wording.notes.emplace_back(
        "JAX allows a wrong result if the value or its reciprocal is zero, infinite or NaN");
    wording.help = "leave full_range on, or discard those elements with jnp.where";
    return wording;
  }
  if (source->cause == kInactiveLane) {
    wording.places.push_back({source->read, "gives no value to a lane that its mask leaves out"});
    wording.help = "an inactive lane is not zero: replace it with jnp.where(mask, value, 0)";
    return wording;
  }
  if (source->cause == kUnknownOrder) {
    wording.places.push_back({source->read, "sorts NaNs, subnormals or both zeros"});
    wording.help = "nothing says how those compare: replace them, or sort integers";
    return wording;
  }
  if (source->cause == kNoAnswer) {
    wording.places.push_back({source->read, "gets no cluster, since none was left to take"});
    wording.help = "use the indices only if the flag that comes with them is true";
    return wording;
  }
  if (source->cause == kBadMetadata) {
    wording.places.push_back({source->read, "multiplies with sparse metadata that is not defined"});
    wording.help = "give each pair of indices in rising order";
    return wording;
  }
  const Cause cause = words_for(source->cause);
  wording.places.push_back(
      {source->read, fmt::format("reads {}`{}`, which {}", source->is_outside ? "a part of " : "",
                                 text_of(source->cell), cause.reason)});
  wording.help = cause.remedy;
  if (source->cause == kNeverWritten && source->is_of_output)
    wording.notes.emplace_back("an output starts undefined, not as zeros");
  return with_provenance(std::move(wording), source->provenance);
}

}  // namespace

Wording word(const UndefinedDecision& decision) {
  return with_source({.message = fmt::format("an undefined value decides {}", decision.decides),
                      .places = {{decision.use, "uses it"}}},
                     decision.source);
}

Wording word(const UndefinedOutput& output) {
  Wording wording{"the launch ends with undefined values in " + text_of(output.elements)};
  if (output.never_written_by) {
    wording.places = {{*output.never_written_by, "never writes them"}};
    wording.help =
        "write every element of the output, alias it to an input that holds the rest, or cut the "
        "rest off within the same jax.jit, before any op that mixes elements, such as a product";
  }
  wording = with_provenance(with_source(std::move(wording), output.source), output.provenance);
  if (output.use)
    wording.places.push_back({*output.use, "keeps some of them, which are then used"});
  return wording;
}

Wording word(const UnfetchedAlias& alias) {
  return {.message = fmt::format("the kernel counts on the output block of `{}` to start with the "
                                 "values of its aliased input",
                                 alias.array),
          .places = {{alias.place, alias.is_read ? "reads the output before writing it"
                                                 : "leaves a part of the output unwritten"}},
          .notes = {"an alias joins two arrays in HBM, not their blocks in VMEM; plsim gives the "
                    "input's values, as some tests that pass on TPUs need, but one report "
                    "(jax-ml/jax issue 24023) got zeros"},
          .help = "read the input ref, and write all of the output ref"};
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

Wording word(const UsedEmptyArray& use) {
  return {.message = "the program around it uses a part of an empty array that nothing has filled",
          .places = {{use.empty, "makes the array"}, {use.use, "uses it, or returns it"}},
          .help = "fill all of it, cut the rest off, or start from jnp.zeros"};
}

Wording word(const FailedCheck& check) {
  return {.message = "a check failed: " + check.message,
          .places = {{check.check, "finds the condition false"}}};
}

}  // namespace plsim::sim
