#pragma once

#include <cstdint>

// The words in which ops tell what they do, and in which findings tell what went wrong.
namespace plsim::sim {

enum class AccessKind : uint8_t { kRead, kWrite, kAtomic };

// What performs an access. A new asynchronous unit adds a value here, its route below, and its
// words in sim/report/.
enum class Via : uint8_t {
  kThread,
  kMultimem,
  kSignal,
  kDma,
  kFetch,      // the block pipeline, for an input
  kWriteBack,  // the block pipeline, for an output
  kTma,
  kAsyncStore,
  kTensorCore,  // wgmma
  kTmemAccess,  // a load from tensor memory, or a store to it
  kTcgen05Mma,
  kTcgen05Copy,
  kCancelAnswer,  // of try_cluster_cancel
};

// A way to memory. Accesses that take different ones may need a fence as well as an order.
// Tensor memory passes between threads through a fence on each side of their meeting.
enum class Proxy : uint8_t { kAsync, kAlias, kBeforeThreadSync, kGeneric, kAfterThreadSync };
inline constexpr int kFencedProxies = static_cast<int>(Proxy::kGeneric);

// All that the race checker knows of a Via.
struct Route {
  Proxy proxy = Proxy::kGeneric;
  bool is_in_order = false;      // one thread's accesses need no wait between them
  bool reads_past_exit = false;  // it goes on reading a unit's memory after the unit has ended
};

constexpr Route route_of(Via via) {
  switch (via) {
    case Via::kMultimem:
      return {.proxy = Proxy::kAlias};
    case Via::kTma:
    case Via::kTcgen05Mma:
    case Via::kTcgen05Copy:
    case Via::kCancelAnswer:
      return {.proxy = Proxy::kAsync, .reads_past_exit = true};
    case Via::kTensorCore:
      return {.proxy = Proxy::kAsync, .is_in_order = true};
    case Via::kThread:
    case Via::kSignal:
    case Via::kDma:
    case Via::kFetch:
    case Via::kWriteBack:
    case Via::kAsyncStore:
    case Via::kTmemAccess:
      break;
  }
  return {};
}

// Where the scope of a buffer begins or ends. A unit is a TPU core or a GPU block.
enum class Boundary : uint8_t {
  kCreation,
  kLaunchEntry,    // from now on, peers may reach it
  kEarlierLaunch,  // has used it, and may not be done with it
  kReuse,          // its memory goes to another scope
  kUnitExit,
  kLaunchExit,
  kDestruction,
};

// With whom a release or an acquire synchronises: any device, or only the thread's own.
enum class Visibility : uint8_t { kSystem, kDevice };

// A wait that looks as if it covered an asynchronous access, and does not.
enum class NearMiss : uint8_t {
  kNone,
  kSharedSemaphore,
  kPartialWait,
  kOnlySourceAwaited,
  kListedTwice,
  kUnfencedPush,
  kUnfencedScatter,
};

// Why an element is undefined. Memory starts with one of the causes named here; the first read
// trades it for a number of its own, which also says where that read was (see Origins).
using Origin = uint8_t;
inline constexpr Origin kDefined = 0;
inline constexpr Origin kNeverWritten = 1;
inline constexpr Origin kOverhang = 2;
inline constexpr Origin kNotFetched = 3;
inline constexpr Origin kOverlaid = 4;    // by another group of its RefUnion
inline constexpr Origin kPassedIn = 5;    // by an earlier launch or lax.empty, with bits of its own
inline constexpr Origin kOutOfRange = 6;  // computed from a value that was promised not to occur
inline constexpr Origin kNoAnswer = 7;    // the indices of a try_cluster_cancel that has failed
inline constexpr Origin kBadMetadata = 8;  // a sparse product with indices that PTX does not define
inline constexpr Origin kInactiveLane = 9;   // which a subcore's load or scan gives no value
inline constexpr Origin kUnknownOrder = 10;  // a strict run's sort of NaNs, or of both zeros
inline constexpr Origin kFirstTraced = 11;

}  // namespace plsim::sim
