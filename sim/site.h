#pragma once

#include <cstdint>

#include "ir/operation.h"

namespace plsim::sim {

// Who acts. The engine turns it into words.
struct Agent {
  int32_t device = 0;  // index among the devices of the launch
  int32_t unit = -1;   // TPU core or GPU block; -1 for the device as a whole
  int16_t warpgroup = 0;
  int16_t warp = -1;
  int32_t trace_step = -1;  // when it acts; known only while a follower counts
  int64_t step = -1;        // row-major position in a TPU grid
  uint8_t part = 0;         // of the program, and so the kind of core
  bool is_of_earlier_launch = false;
};

struct Site {
  const ir::Operation* op = nullptr;
  Agent agent;
};

// A number that stands for a pair, and is the same in every run.
constexpr uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t x = (a ^ (a >> 29)) * 0xBF58476D1CE4E5B9 + (b + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 31)) * 0x94D049BB133111EB;
  return x ^ (x >> 32);
}

}  // namespace plsim::sim
