#pragma once

#include "golden/file.h"

// What a comparison needs to know about a kernel, without running it.
namespace plsim::golden {

// Whether two IR texts differ in no more than names and source lines.
bool is_same_kernel(std::string_view first, std::string_view second);

// Where a source file is today: from the golden file's folder, the current one, or one above them.
std::optional<std::filesystem::path> find_source(const std::filesystem::path& name,
                                                 const std::filesystem::path& golden);

// Whether the file has the function's text. Comments do not count, nor does spacing that means
// nothing to Python.
bool still_holds(const std::filesystem::path& file, const Source& source);

// The first function of `before` that `after` has with other code, or null.
const Source* first_edited(const std::vector<Source>& before, const std::vector<Source>& after);

enum class Arithmetic : uint8_t { kNoFloats, kFloats, kFloatMatmul };

Arithmetic arithmetic_of(std::string_view ir);

}  // namespace plsim::golden
