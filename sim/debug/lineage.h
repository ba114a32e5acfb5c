#pragma once

#include "sim/debug/terms.h"

namespace plsim::sim::debug {

Lineage lineage_of(Ledger& ledger, const Term& term);

}  // namespace plsim::sim::debug
