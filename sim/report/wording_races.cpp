#include <fmt/format.h>

#include "sim/report/facts.h"

namespace plsim::sim {
namespace {

std::string change_of_hands(Boundary boundary, const std::string& name) {
  switch (boundary) {
    case Boundary::kLaunchEntry:
      return fmt::format("enters the kernel, and only then owns `{}`", name);
    case Boundary::kEarlierLaunch:
      return fmt::format("may still be using `{}`", name);
    case Boundary::kLaunchExit:
      return fmt::format("leaves the kernel, and may reuse `{}`", name);
    case Boundary::kUnitExit:
      return fmt::format("exits, and gives up `{}`", name);
    default:
      return fmt::format("gives the memory of `{}` to another scope", name);
  }
}

std::string action(const Race::Party& party, const std::string& name) {
  if (party.boundary) return change_of_hands(*party.boundary, name);
  const bool is_read = party.kind == AccessKind::kRead;
  const char* verb = is_read ? "reads" : party.kind == AccessKind::kWrite ? "writes" : "updates";
  const auto starts = [&](const char* what) {
    return fmt::format("starts {} that {} `{}`", what, verb, name);
  };
  switch (party.via) {
    case Via::kThread:
      break;
    case Via::kMultimem:
      return fmt::format("{} `{}` through multimem", verb, name);
    case Via::kSignal:
      return fmt::format("signals `{}`", name);
    case Via::kDma:
      return starts("a DMA");
    case Via::kFetch:
      return fmt::format("the pipeline fetches a block {} `{}`", is_read ? "from" : "into", name);
    case Via::kWriteBack:
      return fmt::format("the pipeline writes a block back {} `{}`", is_read ? "from" : "to", name);
    case Via::kTma:
      return starts("a TMA copy");
    case Via::kAsyncStore:
      return starts("an asynchronous store");
    case Via::kTensorCore:
      return starts("a wgmma");
    case Via::kTmemAccess:
      return fmt::format("starts {} `{}`", is_read ? "a load from" : "a store to", name);
    case Via::kTcgen05Mma:
      return starts("a tcgen05 MMA");
    case Via::kTcgen05Copy:
      return starts("a copy to TMEM");
    case Via::kCancelAnswer:
      return starts("a try_cluster_cancel");
  }
  return fmt::format("{} `{}`", verb, name);
}

bool is_across_devices(const Race& race) {
  return race.earlier.place.agent.device != race.later.place.agent.device;
}

bool is_same_thread(const Agent& a, const Agent& b) {
  return std::tie(a.device, a.unit, a.warpgroup, a.warp) ==
         std::tie(b.device, b.unit, b.warpgroup, b.warp);
}

bool are_atomics(const Race& race) {
  return race.earlier.kind == AccessKind::kAtomic && race.later.kind == AccessKind::kAtomic;
}

bool lacks_tensor_fence(const Race& race) {
  return race.missing_fence == Proxy::kBeforeThreadSync ||
         race.missing_fence == Proxy::kAfterThreadSync;
}

bool exits_before_peer(const Race& race) {
  return race.earlier.boundary == Boundary::kUnitExit ||
         (race.later.boundary == Boundary::kUnitExit && race.earlier.via != Via::kTmemAccess &&
          !route_of(race.earlier.via).reads_past_exit);
}

std::string headline(const Race& race) {
  const std::string memory = text_of(race.elements);
  if (lacks_tensor_fence(race))
    return fmt::format("{} passes between threads with no tcgen05 fence", memory);
  if (race.missing_fence) return "no proxy fence separates two accesses to " + memory;
  if (are_atomics(race)) return fmt::format("an update of {} can be lost", memory);
  if (race.earlier.boundary == Boundary::kEarlierLaunch)
    return fmt::format("an access to {} can overlap an earlier launch", memory);
  if (exits_before_peer(race))
    return fmt::format("a block may exit before a peer in its cluster has reached {}", memory);
  if (race.earlier.boundary)
    return fmt::format("a peer reaches {}, which may not have entered the kernel", memory);
  if (race.later.boundary == Boundary::kLaunchExit)
    return fmt::format("a peer reaches {}, which may have left the kernel", memory);
  if (race.later.boundary == Boundary::kUnitExit && race.earlier.via == Via::kTmemAccess)
    return "a block exits while a store may still be writing " + memory;
  if (race.later.boundary == Boundary::kUnitExit)
    return fmt::format("a block exits while {} may still be reading {}",
                       race.earlier.via == Via::kTcgen05Mma ? "an MMA" : "a copy", memory);
  if (race.later.boundary)
    return fmt::format("{} may still be in use when its memory is given up", memory);
  return "nothing orders two accesses to " + memory;
}

const char* how_to_wait(const Race::Party& access, bool in_smem) {
  if (access.via == Via::kTensorCore)
    return "call plgpu.wgmma_wait, or read the accumulator, before the second access";
  if (access.via == Via::kTmemAccess) {
    return access.kind == AccessKind::kRead
               ? "call plgpu.wait_load_tmem() after the load; using its value does not end it"
               : "call plgpu.commit_tmem() after the store";
  }
  if (access.via == Via::kDma) return "wait for the DMA before the second access";
  if (access.via == Via::kFetch || access.via == Via::kWriteBack) {
    return "the pipeline overlaps its copies with the neighbouring steps: let no two of those "
           "touch one block";
  }
  const bool is_store = access.via == Via::kTma && in_smem == (access.kind == AccessKind::kRead);
  return is_store ? "commit the copy and call plgpu.wait_smem_to_gmem before the second access"
                  : "wait on the copy's barrier before the second access";
}

constexpr const char* kUnseenOrder =
    "plsim does not see the order that XLA's collectives, or an earlier program, may give";

struct Explanation {
  std::string why, help;
  bool blames_narrow_wait = false;
};

Explanation explain_unawaited(const Race& race, NearMiss near_miss) {
  switch (near_miss) {
    case NearMiss::kNone:
      break;
    case NearMiss::kSharedSemaphore:
      return {
          "a wait takes an amount, not a DMA, and another DMA on the same semaphore may have "
          "supplied it",
          "give each DMA in flight its own semaphore, or wait for all of them first"};
    case NearMiss::kListedTwice:
      return {"the scatter lists this row more than once, and its rows land in any order",
              "list each row once; a row past the end of the array is dropped"};
    case NearMiss::kUnfencedPush:
      return {
          "only a wait for its write ends a copy out of a subcore's VMEM; wait_read frees "
          "just its source",
          "call wait() before the second access, or wait_write() after wait_read()"};
    case NearMiss::kUnfencedScatter:
      return {
          "JAX notes that a scatter's wait covers only the read of its source, and a strict "
          "run takes it at its word",
          "use the scattered rows in a later launch"};
    case NearMiss::kPartialWait:
      return {
          "the waits so far take less than the DMA moves, and nothing says which part comes "
          "first",
          "wait with a ref of the DMA's own size"};
    case NearMiss::kOnlySourceAwaited: {
      const bool is_dma = race.earlier.via == Via::kDma;
      return {fmt::format("{} proves that the source has been read, not that the data has arrived",
                          is_dma ? "the send wait" : "a wait with wait_read_only=True"),
              is_dma ? "call wait_recv on the receiving device first"
                     : "wait without wait_read_only first"};
    }
  }
  // A wait of its own thread may well be the next line, and only the other thread is ahead of it.
  const Agent &first = race.earlier.place.agent, &second = race.later.place.agent;
  const bool is_awaited_by_its_own =
      race.earlier.via == Via::kTensorCore || race.earlier.via == Via::kTmemAccess ||
      (race.earlier.via == Via::kTma &&
       race.is_in_smem == (race.earlier.kind == AccessKind::kRead)) ||
      (race.earlier.via == Via::kDma &&
       (race.earlier.kind == AccessKind::kRead || first.device == second.device));
  if (is_awaited_by_its_own && !race.later.boundary && !is_same_thread(first, second)) {
    return {
        "the first access is asynchronous, and nothing tells the second thread of its start or "
        "its end; a wait holds back only the thread that makes it",
        fmt::format("order the two threads with {}: before the first access if it needs what the "
                    "second does, or else {}, and pass that on",
                    race.earlier.via == Via::kDma ? "a semaphore" : "a barrier or a semaphore",
                    how_to_wait(race.earlier, race.is_in_smem))};
  }
  return {"the first access is asynchronous, and no wait for it comes before the second",
          how_to_wait(race.earlier, race.is_in_smem)};
}

Explanation explain_overlap(const Race& race) {
  if (is_across_devices(race)) {
    return {
        "this launch has no barrier of its own, and no signal shows that the owner is done with "
        "the array",
        "have the owner signal after its last access, in this launch or an earlier one"};
  }
  return {race.is_doubtful ? "the launch before this one lets it start early, and XLA may give an "
                             "output the memory of an array which that launch still reads"
                           : "a kernel that calls griddepcontrol_wait may start while the launch "
                             "before it is running",
          "call plgpu.griddepcontrol_wait() before the access"};
}

std::optional<Explanation> explain_tensor_memory(const Race& race) {
  if (lacks_tensor_fence(race)) {
    return Explanation{
        race.missing_fence == Proxy::kBeforeThreadSync
            ? "a plain barrier orders no access to tensor memory: the first thread needs "
              "tcgen05.fence::before_thread_sync after its wait, and before it arrives"
            : "a plain barrier orders no access to tensor memory: the second thread needs "
              "tcgen05.fence::after_thread_sync after it has waited",
        "give the barrier between them orders_tensor_core=True, which emits both fences"};
  }
  const auto is_of_tensor_core = [](Via via) {
    return via == Via::kTcgen05Mma || via == Via::kTcgen05Copy;
  };
  const bool spans_a_pair = race.earlier.place.agent.unit != race.later.place.agent.unit;
  if (spans_a_pair && is_of_tensor_core(race.later.via) && !race.missing_fence &&
      !race.earlier.boundary && !(race.unawaited && race.earlier.via == Via::kTmemAccess)) {
    return Explanation{
        "the first block of a pair issues this for both, and has not heard from the other",
        "have both blocks arrive at a ClusterBarrier with orders_tensor_core=True and wait for it "
        "first, or make the copy leader-tracked"};
  }
  if (race.earlier.via == Via::kCancelAnswer && race.later.via == Via::kCancelAnswer) {
    return Explanation{
        "each request writes its answer in every block of the cluster",
        "name the cluster's axes and the threads' in collective_axes, so that only one asks"};
  }
  if (!is_of_tensor_core(race.earlier.via)) return std::nullopt;
  return Explanation{
      race.later.via == Via::kTcgen05Mma
          ? "an MMA needs no wait only for its own thread's copies, and for its MMAs with the same "
            "accumulator, shape and kind"
          : "an MMA or a copy to TMEM runs until the barrier of a later commit by its thread "
            "completes, and no wait for that comes before the second access",
      "pass a barrier to tcgen05_mma, or call tcgen05_commit_arrive in the same warp, and wait for "
      "it first"};
}

Explanation explain(const Race& race) {
  if (const std::optional<Explanation> explanation = explain_tensor_memory(race))
    return *explanation;
  if (race.missing_fence == Proxy::kAsync && race.earlier.kind == AccessKind::kRead) {
    return {
        "JAX's reference asks for a fence between a read of SMEM and a copy over it; some of its "
        "own kernels have none, but tokamax had to add one to fix wrong results",
        "call plgpu.commit_smem() after the read, before the buffer is released or refilled"};
  }
  if (race.missing_fence == Proxy::kAsync) {
    return {
        "the accesses are in order, but TMA and wgmma go through another proxy, and no fence "
        "stands between them",
        "call plgpu.commit_smem() after the first access and before the second"};
  }
  if (race.missing_fence == Proxy::kAlias) {
    return {
        "the accesses are in order, but multimem uses another address for the same memory, "
        "and no alias fence stands between them",
        "plgpu.semaphore_signal_multicast emits that fence after its signal"};
  }
  if (are_atomics(race)) {
    return {
        "JAX emits both with the scope `gpu`, and PTX makes two updates atomic only if the scope "
        "of each includes the other's thread",
        "give each device a place of its own, or let them take turns with a semaphore"};
  }
  if (race.earlier.boundary == Boundary::kEarlierLaunch) return explain_overlap(race);
  if (exits_before_peer(race)) {
    return {"a block's SMEM goes when it exits, and Mosaic GPU ends a cluster with no barrier",
            "arrive at a ClusterBarrier after the access, and wait for it before the end"};
  }
  if (race.earlier.boundary) {
    return {
        "the launch has no barrier of its own, and no signal from the owner comes before the "
        "access",
        "have the owner signal the barrier semaphore, and wait for that first"};
  }
  if (race.earlier.via == Via::kWriteBack && race.later.via == Via::kWriteBack &&
      race.earlier.place.agent.unit != race.later.place.agent.unit) {
    return {"two cores share out the grid, and both reach this block",
            "mark a grid dimension \"parallel\" only if its steps write different blocks"};
  }
  const bool is_between_subcores = race.is_within_sparse_core || race.is_across_sparse_cores;
  if (race.unawaited && !is_between_subcores) return explain_unawaited(race, *race.unawaited);
  if (race.narrow_wait) {
    return {"a wait with that scope acquires nothing from another device",
            "wait with memory_scope=\"sys\"", true};
  }
  if (race.later.boundary == Boundary::kLaunchExit) {
    return {"nothing holds a device in the kernel until its peers are done with its memory",
            "signal the owner after the access, and have it wait for that before it ends"};
  }
  if (race.is_within_sparse_core) {
    return {"the subcores run side by side, and no barrier or signal stands between the two",
            "give each subcore elements of its own, or call plsc.subcore_barrier() in between"};
  }
  if (race.is_across_sparse_cores) {
    return {
        "only a semaphore orders two SparseCores, or a scalar subcore with a vector subcore; "
        "plsc.subcore_barrier() does not",
        "give each elements of its own, by the core's index as well as the subcore's, or "
        "signal after the first access and wait for that before the second"};
  }
  return {race.earlier_is_asynchronous
              ? "one thread has waited for the first access, but no signal or arrival passes that "
                "on to the second"
              : "no chain of signals and waits leads from the first access to the second",
          "signal or arrive after the one that is to come first, and wait for that before the "
          "other"};
}

}  // namespace

Wording word(const Race& race) {
  const std::string& name = race.elements.buffer;
  const Explanation explanation = explain(race);
  Wording wording{.message = headline(race),
                  .places = {{race.earlier.place, action(race.earlier, name)},
                             {race.later.place, action(race.later, name)}},
                  .notes = {explanation.why},
                  .help = explanation.help};
  if (race.unawaited && (race.is_within_sparse_core || race.is_across_sparse_cores)) {
    wording.notes.push_back(explain_unawaited(race, *race.unawaited).why +
                            "; a barrier completes no DMA");
  }
  if (race.rival)
    wording.places.push_back({*race.rival, "starts another DMA on the same semaphore"});
  if (race.narrow_wait && explanation.blames_narrow_wait)
    wording.places.push_back({*race.narrow_wait, "waits with memory_scope=\"gpu\""});
  if (race.has_same_bits) {
    wording.notes.emplace_back(
        "both wrote the same bits, so the result does not depend on their order");
  }
  if (race.is_doubtful && !race.later.boundary &&
      (race.earlier.via == Via::kTmemAccess || race.earlier.via == Via::kTcgen05Mma)) {
    const char* why =
        "JAX's docs ask for the wait, but PTX 9.5 is reported to order these two within a warp";
    if (race.missing_fence) {
      why = "PTX asks for the fences, but JAX's own tests of pairs pass without";
    } else if (race.earlier.via != race.later.via) {
      why =
          "the load ended before its block issued a copy that the MMA awaits, but PTX promises no "
          "order through a copy";
    }
    wording.notes.emplace_back(why);
  }
  if (race.is_doubtful && race.later.boundary == Boundary::kUnitExit &&
      race.earlier.via == Via::kTma) {
    wording.notes.emplace_back(
        "nothing says whether the chip waits for the copy; JAX's Blackwell matmul ends in this "
        "way");
  }
  if (race.is_doubtful && race.earlier.boundary && is_across_devices(race))
    wording.notes.emplace_back(kUnseenOrder);
  return wording;
}

Wording word(const BarrierOpenedEarly& barrier) {
  Wording wording{
      .message = fmt::format("a signal of this launch can open the barrier of an earlier one, "
                             "before device {} has entered it",
                             barrier.peer),
      .places = {{barrier.wait, "waits on the barrier semaphore"},
                 {barrier.access,
                  fmt::format("then reaches `{}` on device {}", barrier.reached, barrier.peer)},
                 {barrier.signal, "signals the same semaphore, and may be that far ahead"}},
      .notes = {"launches with one collective_id share a semaphore, and a wait counts signals "
                "without asking whose they are"},
      .help =
          "give launches that follow each other different collective_ids, or add a second round "
          "to the barrier, on a semaphore of the kernel's own"};
  if (barrier.is_doubtful) wording.notes.emplace_back(kUnseenOrder);
  return wording;
}

Wording word(const RaceOfWarps& race) {
  return {.message = fmt::format("nothing orders the accesses of warps {} and {} to `{}`",
                                 race.earlier_warp, race.later_warp, race.ref),
          .places = {{race.body, "runs code in which one writes what the other uses"}},
          .help = "call mgpu.warpgroup_barrier() between the two"};
}

Wording word(const RowListedTwice& row) {
  return {
      .message = fmt::format("a scatter lists row {} of `{}` twice, as its offsets {} and {}",
                             row.row, row.ref, row.first, row.second),
      .places = {{row.start, "starts the scatter"}},
      .notes = {row.adds ? "that both adds count is an inference, which a strict run does without"
                : row.has_same_bits
                    ? "both write the same bits, so the result does not depend on their order"
                    : "nothing says which of the two stays"},
      .help = "list each row once; plsc.Indices(offsets, ignored_value=...) skips the others"};
}

Wording word(const DependentIterations& iterations) {
  const std::string& name = iterations.elements.buffer;
  const std::string earlier = iterations.earlier_index
                                  ? fmt::format("iteration {}", *iterations.earlier_index)
                                  : "an earlier iteration";
  Wording wording{.message = "two iterations of a parallel_loop depend on each other through " +
                             text_of(iterations.elements),
                  .places = {{iterations.earlier.place,
                              fmt::format("{} in {}", action(iterations.earlier, name), earlier)},
                             {iterations.later.place,
                              fmt::format("{} in iteration {}", action(iterations.later, name),
                                          iterations.later_index)},
                             {iterations.loop, "promises that they do not"}},
                  .notes = {"the compiler may overlap and reorder the iterations"},
                  .help = "use pl.loop, or pass the value in the loop's carry"};
  if (iterations.is_doubtful) {
    wording.notes.emplace_back(
        "the write may wait for the read through the carry, as in tokamax's top-k");
  }
  return wording;
}

Wording word(const UseInFlight& use) {
  return {.message = fmt::format("the program reads `{}` while a DMA may be writing it", use.array),
          .places = {{use.start, fmt::format("starts a DMA that writes `{}`", use.array)},
                     {use.use, "reads the array outside the kernel"}},
          .help = "use the array that the launch which awaits the DMA returns"};
}

Wording word(const WrittenInput& input) {
  return {.message = fmt::format("the kernel writes to its input `{}`", input.array),
          .places = {{input.write, fmt::format("writes `{}`", input.array)}},
          .notes = {"on the chip that is the caller's own array, which XLA takes to be unchanged; "
                    "plsim changes a copy"},
          .help = "alias it to an output, with input_output_aliases or a jax.Ref"};
}

Wording word(const RewrittenTable& table) {
  return {
      .message = fmt::format("the kernel writes `{}`, which an index map reads for a later step",
                             text_of(table.cell)),
      .places = {{table.write, "writes it"}, {table.index_map, "reads it"}},
      .notes = {"the pipeline works out indices ahead of the body, and nothing says how far; "
                "one report (jax-ml/jax issue 39179) has a TPU and an interpreter disagree"},
      .help = "compute the table before the launch, or copy those blocks with DMAs of your own"};
}

Wording word(const FalseAnnotation& annotation) {
  return {
      .message = fmt::format(annotation.forbids_stores
                                 ? fmt::runtime("`{}` is stored to, though it is annotated "
                                                "with no_store")
                                 : fmt::runtime("two accesses to `{}` depend on each other, "
                                                "though it is annotated with no_hazard_no_deps"),
                             annotation.ref),
      .places = {{annotation.earlier.place, action(annotation.earlier, annotation.ref)},
                 {annotation.later.place, action(annotation.later, annotation.ref)}},
      .notes = {annotation.forbids_stores
                    ? "the compiler may repeat such a load at any point, in place of a spill"
                    : "the compiler may swap them"},
      .help = "annotate only the part of the ref for which the promise holds"};
}

Wording word(const LostUpdate& update) {
  return {.message = fmt::format("an update of `{}` can be lost", text_of(update.semaphore)),
          .places = {{update.narrow_signal, "signals it with memory_scope=\"gpu\""},
                     {update.remote_signal, "signals it from another device"}},
          .notes = {"two updates are atomic only if the scope of each includes the other's thread"},
          .help = "use memory_scope=\"sys\" on a semaphore that other devices signal"};
}

Wording word(const DifferentOutputs& outputs) {
  return {.message = "two schedules give different values in " + text_of(outputs.elements),
          .places = {{outputs.kernel, "has more than one outcome"}},
          .notes = {"the outputs returned are those of the first, " + outputs.first_schedule},
          .help =
              "without a race, the usual causes are semaphore_read, barrier_test, fetch_and_add "
              "and atomic "
              "float sums"};
}

Wording word(const UnfinishedSearch& search) {
  return {
      .message = "schedules=\"all\" gave up, and a schedule that it did not try may hold a bug",
      .places = {{search.kernel,
                  search.has_too_many_schedules
                      ? fmt::format("has more than the {} schedules that were tried", search.limit)
                      : fmt::format("takes more than {} steps that others can observe",
                                    search.limit)}},
      .help = "use fewer devices, blocks or steps, or sample with schedules=N"};
}

}  // namespace plsim::sim
