#pragma once

#include <cstdint>

// The effects column of ir/ops.def.
namespace plsim::ir {

// Bit i stands for the op's ith group of operands.
using Groups = uint8_t;

struct Effects {
  enum Flag : uint8_t {
    kPure = 1,
    kSteers = 2,
    kAllocates = 4,
    kOrders = 8,
    kUsesCoreState = 16,
    kReports = 32,
    kHints = 64,
  };

  Groups reads = 0, writes = 0, signals = 0, awaits = 0, polls = 0, views = 0, names = 0;
  uint8_t flags = 0;

  constexpr bool has(Flag flag) const { return (flags & flag) != 0; }
  constexpr Groups refs() const {
    return reads | writes | signals | awaits | polls | views | names;
  }
  // Whether the op may be left out if its results are unused.
  constexpr bool are_removable() const {
    return (writes | signals | awaits | polls | (flags & ~kPure)) == 0;
  }

  constexpr Effects operator|(Effects other) const {
    other.reads |= reads;
    other.writes |= writes;
    other.signals |= signals;
    other.awaits |= awaits;
    other.polls |= polls;
    other.views |= views;
    other.names |= names;
    other.flags |= flags;
    return other;
  }
};

// The words of the column, which | joins.
namespace effects {

constexpr Groups only(int group) { return 1 << group; }

// To the data behind a ref, at once or later. An atomic update is a write.
constexpr Effects reads(int group) { return {.reads = only(group)}; }
constexpr Effects writes(int group) { return {.writes = only(group)}; }
// To a semaphore or barrier: adds to it, takes from it, or looks at it without blocking.
constexpr Effects signals(int group) { return {.signals = only(group)}; }
constexpr Effects awaits(int group) { return {.awaits = only(group)}; }
constexpr Effects polls(int group) { return {.polls = only(group)}; }
// The result is another view of this ref.
constexpr Effects views(int group) { return {.views = only(group)}; }
// Only the ref's size or place matters.
constexpr Effects names(int group) { return {.names = only(group)}; }

inline constexpr Effects kPure{.flags = Effects::kPure};
// Has regions, or ends one.
inline constexpr Effects kSteers{.flags = Effects::kSteers};
inline constexpr Effects kAllocates{.flags = Effects::kAllocates};
// A fence, a meeting, or work on the thread's own queue of asynchronous ops.
inline constexpr Effects kOrders{.flags = Effects::kOrders};
// Such as the random number generator.
inline constexpr Effects kUsesCoreState{.flags = Effects::kUsesCoreState};
// Prints, or can be a finding.
inline constexpr Effects kReports{.flags = Effects::kReports};
// Matters only to time, power or a profiler.
inline constexpr Effects kHints{.flags = Effects::kHints};

}  // namespace effects
}  // namespace plsim::ir
