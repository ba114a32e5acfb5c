#pragma once

#include <span>
#include <vector>

#include "semantics/elementwise.h"

// The SparseCore's ops across the lanes of one vector. A mask has a byte for each lane.
namespace plsim::semantics {

// Inclusive, from the lowest lane up. An inactive lane repeats the result before it, and those
// before the first active one keep their input.
void scan(const ElementwiseKernel& combine, int width, const std::byte* input,
          std::span<const uint8_t> mask, std::byte* result);

// For each place of the sorted vector, the lane that goes there. Equal keys keep their order, and
// so do the inactive lanes, which go last. Integers compare as unsigned.
std::vector<int> sorted_lanes(const uint32_t* keys, bool are_floats, std::span<const uint8_t> mask,
                              bool descending);
// Whether the order rests on how NaNs, subnormals or the two zeros compare.
bool has_unordered_floats(const uint32_t* keys, std::span<const uint8_t> mask);

// How many active lanes up to each one have its bits, and whether it is the last of them.
void count_repeats(int width, const std::byte* values, std::span<const uint8_t> mask,
                   int32_t* counts, uint8_t* is_last);

}  // namespace plsim::semantics
