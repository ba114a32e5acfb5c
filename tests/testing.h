#pragma once

// Debian 12 ships Catch2 2; Ubuntu 24.04 and Debian 13 ship Catch2 3.
#if __has_include(<catch2/catch.hpp>)
#include <catch2/catch.hpp>
inline auto ContainsSubstring(const std::string& part) { return Catch::Matchers::Contains(part); }
#else
#include <catch2/catch_all.hpp>
using Catch::Matchers::ContainsSubstring;
#endif

using Catch::Matchers::Equals;
