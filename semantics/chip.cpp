#include "semantics/chip.h"

#include <cctype>
#include <string>

#include "ir/errors.h"

namespace plsim::semantics {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

constexpr FloatRules kTpuFloats{.flushes_subnormals = true, .nan_to_largest_integer = true};
constexpr FloatRules kGpuFloats{.nan_is_all_ones = true, .saturates_narrow = true};

// From the accuracy tests in JAX's tests/numerics.
constexpr UlpBounds kV4Ulps{116, 141.5, 4030.5, 4034, 1365.5, 243, 198, 3, 2.5};
constexpr UlpBounds kV5pUlps{109.5, 133, 62, 63, 92, 124, 40, 3, 2.5};
constexpr UlpBounds kV6eUlps{64.5, 90, 2.5, 3, 1.5, 65.5, 1.5, 2, 1.5};
constexpr UlpBounds k7xUlps{65, 90, 2.5, 3, 1.5, 64, 1.5, 2, 1};

constexpr ChipNumerics kV4{.floats = kTpuFloats,
                           .mxu_depth = 128,
                           .ulps = kV4Ulps,
                           .has_integer_matmul = false,
                           .is_observed = true};
constexpr ChipNumerics later_tpu(int mxu_depth, UlpBounds ulps) {
  return {
      .floats = kTpuFloats, .mxu_depth = mxu_depth, .ulps = ulps, .has_stochastic_rounding = true};
}
constexpr ChipNumerics kHopper{.floats = kGpuFloats, .has_wgmma = true};
constexpr ChipNumerics kBlackwell{
    .floats = kGpuFloats, .has_tcgen05 = true, .has_fp8_multimem = true};

// clang-format off
constexpr Chip kChips[] = {
    {"tpu-v4", "TPU v4", Family::kTpu, 4, 2, kMiB, 16 * kMiB, 16 * kMiB, kV4, {3}},
    {"tpu-v5e", "TPU v5 lite", Family::kTpu, 5, 1, kMiB, 128 * kMiB, 16 * kMiB,
     later_tpu(128, kV4Ulps), {2}},
    {"tpu-v5p", "TPU v5", Family::kTpu, 5, 2, kMiB, 64 * kMiB, 16 * kMiB,
     later_tpu(128, kV5pUlps), {3}, {4, 16, 512 * kKiB}},
    {"tpu-v6e", "TPU v6 lite", Family::kTpu, 6, 1, kMiB, 128 * kMiB, 32 * kMiB,
     later_tpu(256, kV6eUlps), {2}, {2, 16, 256 * kKiB}},
    {"tpu-7x", "TPU7x", Family::kTpu, 7, 1, kMiB, 64 * kMiB, 32 * kMiB,
     later_tpu(256, k7xUlps), {3, 2}, {2, 16, 512 * kKiB}},
    {"h100", "NVIDIA H100 80GB HBM3", Family::kGpu, 9, 132, 227 * kKiB, 0, 0, kHopper},
    {"h200", "NVIDIA H200", Family::kGpu, 9, 132, 227 * kKiB, 0, 0, kHopper},
    {"b200", "NVIDIA B200", Family::kGpu, 10, 148, 227 * kKiB, 0, 0, kBlackwell},
};
// clang-format on

// Lower case, without separators or the maker's prefix.
std::string normalised(std::string_view name) {
  std::string key;
  for (unsigned char c : name) {
    if (std::isspace(c) == 0 && c != '-' && c != '_') key += static_cast<char>(std::tolower(c));
  }
  for (std::string_view prefix : {"nvidia", "tpu", "v"}) {
    if (key.starts_with(prefix)) key.erase(0, prefix.size());
  }
  return key;
}

}  // namespace

std::span<const Chip> chips() { return kChips; }

const Chip& chip_named(std::string_view name) {
  const std::string key = normalised(name);
  std::string known;
  for (const Chip& chip : kChips) {
    if (key == normalised(chip.name) || key == normalised(chip.device_kind)) return chip;
    known.append(known.empty() ? "" : ", ").append(chip.name);
  }
  throw BadInput("unknown chip '" + std::string(name) + "'; plsim knows " + known);
}

}  // namespace plsim::semantics
