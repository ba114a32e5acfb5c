#pragma once

#include <optional>

#include "sim/report/finding.h"
#include "sim/vocabulary.h"

// What each sort of finding consists of. A check gathers these, and `word` puts them into English.
//
// A struct has the kind, `severity()` unless it is an error, and `buffer()` if it is about one.
namespace plsim::sim {

// One element of a buffer.
struct Cell {
  std::string buffer;
  ir::Shape index;  // empty if the buffer has only one
};

// Some elements of a buffer, and the box around them.
struct Elements {
  std::string buffer;
  ir::Shape low, high;
  int64_t count = 0;
  std::optional<int> device;  // if the launch has several
};

// What a thread is blocked on.
struct Wait {
  enum class On : uint8_t {
    kPolling,
    kOwnUnit,
    kSemaphore,
    kDmaSemaphore,
    kBarrier,
    kNamedBarrier,
    kSubcoreBarrier,
    kPushes,
  };

  On on;
  Cell gate;
  int64_t wanted = 0;  // an amount, or a barrier's phase
  int64_t held = 0;    // an amount, or the arrivals of the open phase
  int64_t taken = 0;   // by earlier waits on a semaphore
  int64_t expected_arrivals = 0, bytes_due = 0;
};

std::string text_of(const Cell& cell);          // "sem[1]"
std::string text_of(const Elements& elements);  // "64 elements of `x[0:8, 0:128]` on device 1"
std::string text_of(const Wait& wait);          // "waits for 2 on `sem`, which holds 1"
std::string amount_text(int64_t amount, bool counts_bytes);

struct Race {
  static constexpr Kind kKind = Kind::kRace;
  Severity severity() const {
    return has_same_bits || is_doubtful ? Severity::kWarning : Severity::kError;
  }
  std::string buffer() const { return elements.buffer; }

  struct Party {
    Place place;
    AccessKind kind;
    Via via;
    std::optional<Boundary> boundary;  // then it is no access, but the memory changing hands
  };

  Party earlier, later;
  Elements elements;
  bool is_in_smem = false;
  bool has_same_bits = false;
  bool is_doubtful = false;  // correct kernels do the same, or plsim may not see what orders them
  std::optional<Proxy> missing_fence;  // the two are in order
  bool earlier_is_asynchronous = false;
  std::optional<NearMiss> unawaited;    // no thread has waited for the earlier one
  std::optional<Place> narrow_wait;     // of the later one's unit, which saw only its own device
  bool is_within_sparse_core = false;   // between two of its vector subcores
  bool is_across_sparse_cores = false;  // or between a scalar subcore and a vector subcore
  std::optional<Place> rival;           // starts a DMA on the earlier one's semaphore
};

// A signal of a later launch can stand in for the one that shows a peer to have entered.
struct BarrierOpenedEarly {
  static constexpr Kind kKind = Kind::kRace;
  Severity severity() const { return is_doubtful ? Severity::kWarning : Severity::kError; }
  std::string buffer() const { return reached; }

  std::string reached;
  int peer;
  bool is_doubtful;
  Place wait, access, signal;
};

struct UseInFlight {
  static constexpr Kind kKind = Kind::kRace;
  std::string buffer() const { return array; }

  std::string array;
  Place start, use;
};

struct WrittenInput {
  static constexpr Kind kKind = Kind::kRace;
  static Severity severity() { return Severity::kWarning; }
  std::string buffer() const { return array; }

  std::string array;
  Place write;
};

struct RewrittenTable {
  static constexpr Kind kKind = Kind::kRace;
  static Severity severity() { return Severity::kWarning; }
  std::string buffer() const { return cell.buffer; }

  Cell cell;
  Place write, index_map;
};

struct FalseAnnotation {
  static constexpr Kind kKind = Kind::kRace;
  Severity severity() const { return is_certain ? Severity::kError : Severity::kWarning; }
  std::string buffer() const { return ref; }

  std::string ref;
  bool forbids_stores;  // or else it drops dependencies
  bool is_certain;
  Race::Party earlier, later;
};

struct LostUpdate {
  static constexpr Kind kKind = Kind::kRace;
  static Severity severity() { return Severity::kWarning; }
  std::string buffer() const { return semaphore.buffer; }

  Cell semaphore;
  Place narrow_signal, remote_signal;
};

struct Deadlock {
  static constexpr Kind kKind = Kind::kDeadlock;
  static Severity severity() { return Severity::kFatal; }

  struct Waiter {
    Place place;
    Wait wait;
  };
  struct Crowding {
    std::string_view chip;
    int64_t waiting_blocks, resident_blocks;
  };

  size_t threads;
  bool has_pollers;
  std::vector<Waiter> waiters;       // a few for each op
  std::optional<Place> last_sender;  // to the gate of the first
  std::optional<Crowding> crowding;
  std::optional<Place> deserter;  // has ended, and others wait for it at a barrier
  std::string dropped_launch;     // an earlier one that would have signalled
};

struct RegistersExhausted {
  static constexpr Kind kKind = Kind::kDeadlock;
  static Severity severity() { return Severity::kFatal; }

  int64_t wanted, held, spare;  // for each lane
  Place request;
};

struct EndlessLoop {
  static constexpr Kind kKind = Kind::kDeadlock;
  static Severity severity() { return Severity::kFatal; }

  Place loop;
  int64_t max_steps;
  bool polls = false;
};

struct AccessOutsideRef {
  static constexpr Kind kKind = Kind::kOutOfBounds;
  Severity severity() const { return kind ? Severity::kError : Severity::kFatal; }
  std::string buffer() const { return ref; }

  std::string ref;
  std::optional<AccessKind> kind;  // none for a semaphore or barrier
  size_t axis;
  int64_t first, count, step, size;
  Place access;
  std::optional<Place> window;
};

struct BlockOutsideArray {
  static constexpr Kind kKind = Kind::kOutOfBounds;
  std::string buffer() const { return array; }

  std::string array;
  ir::Shape block;
  size_t axis;
  int64_t first, size;
  Place index_map;
};

// A plain bulk copy, which knows only where its array ends.
struct SpilledCopy {
  static constexpr Kind kKind = Kind::kOutOfBounds;
  std::string buffer() const { return array; }

  std::string array;
  int64_t moved, inside;  // bytes: that the copy moves, and of the window that are in bounds
  Place start;
};

struct UnequalCopy {
  static constexpr Kind kKind = Kind::kOutOfBounds;
  static Severity severity() { return Severity::kFatal; }
  std::string buffer() const { return source; }

  std::string source, target;
  int64_t source_count, target_count;
  Place start;
};

struct NoSuchIndex {
  static constexpr Kind kKind = Kind::kOutOfBounds;
  static Severity severity() { return Severity::kFatal; }

  std::string_view noun;  // "device"
  int64_t index;
  size_t count;
  Place use;
};

// What made an array that came to a launch with undefined values.
struct Provenance {
  std::string kernel;  // empty for lax.empty
  Place place;
};

// The read that first saw undefined values.
struct UndefinedRead {
  Cell cell;
  bool is_outside;  // of the buffer, so that it has no index
  Origin cause;
  bool is_of_output;
  Place read;
  std::optional<Provenance> provenance;
};

struct UndefinedDecision {
  static constexpr Kind kKind = Kind::kUninitialized;
  std::string buffer() const { return source ? source->cell.buffer : ""; }

  std::string_view decides;  // "a branch"
  Place use;
  std::optional<UndefinedRead> source;
};

struct UndefinedOutput {
  static constexpr Kind kKind = Kind::kUninitialized;
  std::string buffer() const { return elements.buffer; }

  Elements elements;
  std::optional<Place> never_written_by;
  std::optional<UndefinedRead> source;
  std::optional<Provenance> provenance;  // of an aliased input that it leaves as it is
  std::optional<Place> use;              // outside the kernel, if only some uses are wrong
};

struct UnfetchedAlias {
  static constexpr Kind kKind = Kind::kUninitialized;
  static Severity severity() { return Severity::kWarning; }
  std::string buffer() const { return array; }

  std::string array;
  bool is_read;  // or else left unwritten
  Place place;
};

struct SemaphoreLeak {
  static constexpr Kind kKind = Kind::kSemaphoreLeak;
  std::string buffer() const { return semaphore.buffer; }

  Cell semaphore;
  int64_t amount;  // that it holds, or of the DMA
  bool counts_bytes;
  bool is_unawaited_dma;
  Place sender, scope_end;
};

struct UnawaitedByProgram {
  static constexpr Kind kKind = Kind::kSemaphoreLeak;
  std::string buffer() const { return semaphore.buffer; }

  Cell semaphore;
  int64_t amount;
  Place start;
};

// Of a GPU's scoped semaphore.
struct CountLeftOver {
  static constexpr Kind kKind = Kind::kSemaphoreLeak;
  static Severity severity() { return Severity::kWarning; }
  std::string buffer() const { return semaphore.buffer; }

  Cell semaphore;
  int64_t count;
  Place sender, next_scope;
};

struct FalsePromise {
  static constexpr Kind kKind = Kind::kMisaligned;
  Severity severity() const { return only_sizes_windows ? Severity::kWarning : Severity::kError; }

  int64_t value, multiple;
  bool only_sizes_windows;
  Place promise;
};

struct MisalignedAddress {
  static constexpr Kind kKind = Kind::kMisaligned;
  std::string buffer() const { return ref; }

  std::string ref;
  Via via;
  int64_t offset, alignment;  // in bytes
  Place access;
};

struct StartInsideTile {
  static constexpr Kind kKind = Kind::kMisaligned;
  std::string buffer() const { return ref; }

  std::string ref;
  int64_t start, tile;
  bool is_in_smem;  // or else it is the window of GMEM that tiled SMEM is copied from or to
  Place access;
};

// This and the next are what the TPU compiler refuses once JAX has lowered a kernel.
struct BrokenTileRule {
  static constexpr Kind kKind = Kind::kMisaligned;
  static Severity severity() { return Severity::kWarning; }
  std::string buffer() const { return ref; }

  enum class Rule : uint8_t { kStrided, kAccessStart, kSliceStart, kSliceSize, kBlock, kReshape };
  std::string ref;
  Rule rule;
  bool is_of_rows;
  int64_t tile;
  std::optional<int64_t> value;  // the start or size, if it is known before the run
  Place place;
};

struct RefusedOp {
  static constexpr Kind kKind = Kind::kCompilerRefusal;
  static Severity severity() { return Severity::kWarning; }

  std::string_view chip, what, source, fix;
  Place place;
};

struct MemoryExceeded {
  static constexpr Kind kKind = Kind::kMemoryLimit;
  Severity severity() const {
    return bound == Bound::kDefaultLimit ? Severity::kWarning : Severity::kError;
  }
  std::string buffer() const { return std::string(memory); }

  enum class Bound : uint8_t { kChip, kStatedLimit, kDefaultLimit };
  struct Use {
    std::string name;
    int64_t bytes = 0;
    int buffers = 0;
  };

  std::string_view memory, chip;
  Bound bound;
  int64_t needed, allowed;
  std::vector<Use> largest;
  Place kernel;
  bool is_padded = true;
};

struct BlockRevisit {
  static constexpr Kind kKind = Kind::kBlockRevisit;
  std::string buffer() const { return array; }

  std::string array;
  ir::Shape block;
  Place first_visit, second_visit;
};

struct ReadThroughAlias {
  static constexpr Kind kKind = Kind::kBlockRevisit;
  static Severity severity() { return Severity::kWarning; }
  std::string buffer() const { return array; }

  std::string array;
  Place read;
  bool is_in_one_step = false;
};

struct PhaseOvertaken {
  static constexpr Kind kKind = Kind::kBarrierMisuse;
  std::string buffer() const { return barrier.buffer; }

  Cell barrier;
  int64_t completed, awaited;
  bool has_happened;  // and not only can
  Place last_arrival, wait;
};

struct SurplusArrival {
  static constexpr Kind kKind = Kind::kBarrierMisuse;
  std::string buffer() const { return barrier.buffer; }

  Cell barrier;
  int64_t phase, expected;
  Place last_expected, surplus;
};

struct MisusedNamedBarrier {
  enum class Fault : uint8_t { kOtherCount, kPartOfAWarp, kTooManyLanes, kUnordered, kReserved };

  static constexpr Kind kKind = Kind::kBarrierMisuse;
  Severity severity() const {
    return fault == Fault::kReserved ? Severity::kWarning : Severity::kError;
  }

  Fault fault;
  int64_t id, count;
  std::optional<Place> earlier;
  Place arrival;
};

struct UsedEmptyArray {
  static constexpr Kind kKind = Kind::kUninitialized;
  static Severity severity() { return Severity::kWarning; }

  Place empty, use;
};

// Within one body of inline_mgpu.
struct RaceOfWarps {
  static constexpr Kind kKind = Kind::kRace;
  std::string buffer() const { return ref; }

  std::string ref;
  int64_t earlier_warp, later_warp;
  Place body;
};

struct MisusedCancel {
  static constexpr Kind kKind = Kind::kBarrierMisuse;

  std::optional<Place> failure;  // that the thread has seen; if none, a block has exited
  Place request;
};

struct PhaseNotAwaited {
  static constexpr Kind kKind = Kind::kBarrierMisuse;
  Severity severity() const { return is_reused ? Severity::kError : Severity::kWarning; }
  std::string buffer() const { return barrier.buffer; }

  Cell barrier;
  bool is_reused, has_copy;
  Place last_arrival, scope_end;
};

// Of a lane of an indexed access, or an offset of an indirect DMA.
struct IndexOutsideRef {
  static constexpr Kind kKind = Kind::kOutOfBounds;
  std::string buffer() const { return ref; }

  std::string ref;
  AccessKind kind;
  bool is_of_dma;
  bool is_skipped;  // inactive or ignored, so that only a strict run minds
  int64_t lane, index;
  size_t axis;
  int64_t size;
  Place access;
};

struct RowListedTwice {
  static constexpr Kind kKind = Kind::kRace;
  Severity severity() const { return has_same_bits ? Severity::kWarning : Severity::kError; }
  std::string buffer() const { return ref; }

  std::string ref;
  int64_t row, first, second;
  bool adds, has_same_bits;
  Place start;
};

// Of a parallel_loop.
struct DependentIterations {
  static constexpr Kind kKind = Kind::kRace;
  Severity severity() const { return is_doubtful ? Severity::kWarning : Severity::kError; }
  std::string buffer() const { return elements.buffer; }

  Elements elements;
  Race::Party earlier, later;
  std::optional<int64_t> earlier_index;
  int64_t later_index;
  bool is_doubtful;
  Place loop;
};

struct UnfencedPush {
  static constexpr Kind kKind = Kind::kSemaphoreLeak;
  std::string buffer() const { return target; }

  std::string target;
  Place start;
};

struct DifferentOutputs {
  static constexpr Kind kKind = Kind::kScheduleDependent;
  std::string buffer() const { return elements.buffer; }

  Elements elements;
  std::string first_schedule;
  Place kernel;
};

struct UnfinishedSearch {
  static constexpr Kind kKind = Kind::kScheduleDependent;
  static Severity severity() { return Severity::kWarning; }

  bool has_too_many_schedules;  // or else too many steps
  int64_t limit;
  Place kernel;
};

struct FailedCheck {
  static constexpr Kind kKind = Kind::kAssertion;

  std::string message;
  Place check;
};

// How an element came by its value.
struct Lineage {
  struct Link : Wording::Step {
    bool is_birth = false;     // of a NaN out of none, or of an infinity out of numbers
    bool is_pipeline = false;  // and so on no line of the kernel's body
  };

  std::string element, value;
  // From the last write backwards. At each op it takes the operand that says most: a NaN or an
  // infinity, or the largest term of a sum.
  std::vector<Link> way;
  std::string source;  // what it ends at
  // Ops that wrapped or flushed a value, on the way or beside it.
  std::vector<Wording::Step> remarks;
};

struct NonFiniteOutput {
  static constexpr Kind kKind = Kind::kNonFinite;
  std::string buffer() const { return output; }

  std::string output;
  int64_t count;
  Lineage first;
};

// In sim/report/wording_*.cpp.
Wording word(const NonFiniteOutput& output);
Wording word(const Race& race);
Wording word(const BarrierOpenedEarly& barrier);
Wording word(const UseInFlight& use);
Wording word(const WrittenInput& input);
Wording word(const RewrittenTable& table);
Wording word(const FalseAnnotation& annotation);
Wording word(const LostUpdate& update);
Wording word(const Deadlock& deadlock);
Wording word(const RegistersExhausted& registers);
Wording word(const EndlessLoop& loop);
Wording word(const SemaphoreLeak& leak);
Wording word(const UnawaitedByProgram& dma);
Wording word(const CountLeftOver& count);
Wording word(const PhaseOvertaken& phase);
Wording word(const SurplusArrival& arrival);
Wording word(const PhaseNotAwaited& phase);
Wording word(const DifferentOutputs& outputs);
Wording word(const UnfinishedSearch& search);
Wording word(const AccessOutsideRef& access);
Wording word(const BlockOutsideArray& block);
Wording word(const SpilledCopy& copy);
Wording word(const UnequalCopy& copy);
Wording word(const NoSuchIndex& index);
Wording word(const UndefinedDecision& decision);
Wording word(const UndefinedOutput& output);
Wording word(const UnfetchedAlias& alias);
Wording word(const FalsePromise& promise);
Wording word(const MisalignedAddress& address);
Wording word(const StartInsideTile& start);
Wording word(const BrokenTileRule& broken);
Wording word(const RefusedOp& refused);
Wording word(const MemoryExceeded& excess);
Wording word(const BlockRevisit& revisit);
Wording word(const ReadThroughAlias& read);
Wording word(const FailedCheck& check);
Wording word(const MisusedNamedBarrier& misuse);
Wording word(const MisusedCancel& misuse);
Wording word(const RaceOfWarps& race);
Wording word(const UsedEmptyArray& use);
Wording word(const IndexOutsideRef& index);
Wording word(const RowListedTwice& row);
Wording word(const DependentIterations& iterations);
Wording word(const UnfencedPush& push);

}  // namespace plsim::sim
