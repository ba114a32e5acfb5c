#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "ir/operation.h"

namespace plsim::sim {

// What one op has done. docs/lines.md defines each.
struct OpCounts {
  int64_t runs = 0;
  int64_t branches_taken = 0, branches_skipped = 0;
  int64_t vector_elements = 0, vector_padding = 0;
  int64_t matmul_flops = 0, matmul_padding = 0;
  int64_t bytes_loaded = 0, bytes_stored = 0, bytes_copied = 0;
  int64_t bank_conflicts = 0;
  int64_t immediate_waits = 0;

  OpCounts& operator+=(const OpCounts& other);
};

inline constexpr std::array<std::pair<std::string_view, int64_t OpCounts::*>, 12> kOpCounts{{
    {"runs", &OpCounts::runs},
    {"branches_taken", &OpCounts::branches_taken},
    {"branches_skipped", &OpCounts::branches_skipped},
    {"vector_elements", &OpCounts::vector_elements},
    {"vector_padding", &OpCounts::vector_padding},
    {"matmul_flops", &OpCounts::matmul_flops},
    {"matmul_padding", &OpCounts::matmul_padding},
    {"bytes_loaded", &OpCounts::bytes_loaded},
    {"bytes_stored", &OpCounts::bytes_stored},
    {"bytes_copied", &OpCounts::bytes_copied},
    {"bank_conflicts", &OpCounts::bank_conflicts},
    {"immediate_waits", &OpCounts::immediate_waits},
}};

inline OpCounts& OpCounts::operator+=(const OpCounts& other) {
  for (const auto& [name, count] : kOpCounts) this->*count += other.*count;
  return *this;
}

using CountsByOp = std::unordered_map<const ir::Operation*, OpCounts>;

}  // namespace plsim::sim
