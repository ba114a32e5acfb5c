#pragma once

#include "sim/debug/terms.h"

// What is said of the making of an element. Names stand in backticks, as in findings.
namespace plsim::sim::debug {

// "arith.subf(-inf, -inf) gives nan", or "loads 3 from `x[0, 5]`". `telling` is the term to name.
std::string making_text(const Making& making, const Term* telling);

// Where the op has quietly departed from arithmetic on paper, or nothing.
std::string remark_on(const Making& making, const semantics::Chip& chip);

// Why a term has no making.
std::string source_text(const Term& term);

}  // namespace plsim::sim::debug
