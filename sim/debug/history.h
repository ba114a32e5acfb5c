#pragma once

#include <optional>

#include "sim/trace/outline.h"
#include "sim/trace/snapshot.h"

// Questions about a launch that each take one replay to answer.
namespace plsim::sim::debug {

struct Write {
  int32_t step;
  std::string_view carrier;   // empty if a thread did it itself
  std::string before, after;  // of the first cell that it reaches
  int64_t cell;
  int64_t count = 1;
};

// Every write to some elements of a buffer, or every change to one semaphore or barrier.
std::vector<Write> writes_to(const trace::Outline& outline, size_t buffer,
                             std::vector<int64_t> cells, const trace::Poll& poll);

// The lineage of an element of a buffer, as it is just before `step`.
Lineage why(const trace::Outline& outline, size_t buffer, int64_t cell, int32_t step,
            const trace::Poll& poll);

// As Profile::to_json.
std::string counts_json(const trace::Outline& outline, const trace::Poll& poll);

struct Computed {
  std::string op, type;
  std::optional<ir::SourceLine> source;
  trace::Snapshot value;
};

// What the thread of `step` computes from there to the end of the line.
std::vector<Computed> values_at(const trace::Outline& outline, int32_t step,
                                const trace::Poll& poll);

}  // namespace plsim::sim::debug
