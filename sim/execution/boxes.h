#pragma once

#include "sim/exec/legacy.h"

namespace plsim::sim {

using UndefinedElements = decltype(ArrayPast::undefined);

// A part of a row-major array.
struct Box {
  ir::Shape whole, start, size;
};

// The undefined elements of the box, as an array of its own.
UndefinedElements cut_out(const UndefinedElements& array, const Box& box);
// Makes the box of `array` like `part`.
void paste(const UndefinedElements& part, const Box& box, UndefinedElements& array);

}  // namespace plsim::sim
