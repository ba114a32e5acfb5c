#pragma once

#include <functional>

#include "sim/memory/footprint.h"
#include "sim/memory/origins.h"
#include "sim/memory/vector.h"

// Moves data, and its definedness, between buffers and values.
namespace plsim::sim {

// What the elements outside a clipped footprint read as.
enum class Fill : uint8_t { kUndefined, kZeros };

using Update = std::function<void(std::byte* value)>;

void read(Footprint& from, const Vector& to, Fill fill, Origins& origins, const Site& site);
void write(const Vector& from, Footprint& to);

// The value in the buffer's own memory, or null if it is not one block of defined elements.
// The buffer may not have caught up.
std::byte* in_place(Footprint& footprint);

// Has a host thread change the value, before the buffer's next use. Returns false, having done
// nothing, unless the value is all defined and of whole bytes.
bool update_later(Footprint& footprint, Update update);

// Of the values and of where `to` puts them, or 0 unless they are all defined.
uint64_t digest_of_copy(Footprint& from, const Footprint& to);

// The same as a read and a write, without the value between them. Returns false, having done
// nothing, where that needs the value.
bool copy_directly(Footprint& from, Footprint& to);

// Gives the bytes that nothing wrote a value that does not depend on the host.
void fill_unwritten(Buffer& buffer);

}  // namespace plsim::sim
