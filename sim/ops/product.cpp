#include "sim/ops/product.h"

namespace plsim::sim {
namespace {

int64_t slab_rows(const semantics::MatmulSpec& spec) {
  constexpr int64_t kProducts = 1 << 28;
  const int64_t rows = kProducts / std::max<int64_t>(spec.n * spec.k, 1);
  return std::clamp<int64_t>(spec.m, 1, std::max<int64_t>(rows, 16));
}

semantics::MatmulKernel kernel_of(const semantics::Chip& chip, semantics::MatmulSpec spec,
                                  int64_t rows) {
  spec.m = rows;
  return semantics::matmul_kernel(chip, spec);
}

}  // namespace

Product::Product(const semantics::Chip& chip, const semantics::MatmulSpec& spec, int64_t batch)
    : spec_(spec),
      batch_(batch),
      slab_rows_(slab_rows(spec)),
      whole_(kernel_of(chip, spec, spec.m)),
      slab_(kernel_of(chip, spec, slab_rows_)),
      last_slab_(kernel_of(chip, spec, spec.m % slab_rows_)) {}

void Product::accumulate(Run& run, const Vector& lhs, const Vector& rhs,
                         const Vector& accumulator) const {
  run.tally.counters.matmul_flops += 2 * batch_ * spec_.m * spec_.n * spec_.k;
  for (int64_t i = 0; i < batch_; ++i) {
    const int64_t a = i * spec_.m * spec_.k;
    const int64_t b = i * spec_.k * spec_.n;
    const int64_t c = i * spec_.m * spec_.n;
    for (int64_t top = 0; top < spec_.m; top += slab_rows_) {
      run.heartbeat();
      (spec_.m - top < slab_rows_ ? last_slab_ : slab_)(
          lhs.data + (a + top * spec_.k) * ir::storage_bytes(spec_.lhs),
          rhs.data + b * ir::storage_bytes(spec_.rhs),
          accumulator.data + (c + top * spec_.n) * ir::storage_bytes(spec_.accumulator));
    }
    if (!*lhs.tainted && !*rhs.tainted) continue;
    spread(*lhs.tainted ? lhs.origins + a : nullptr, *rhs.tainted ? rhs.origins + b : nullptr,
           accumulator.taint() + c);
  }
}

bool Product::defer(Run& run, const Vector& lhs, const Vector& rhs, const View& accumulator) const {
  // A follower may look at any time.
  if (semantics::host_threads() == 1 || run.follower || *lhs.tainted || *rhs.tainted) return false;
  const auto copy = [](const Vector& value, ir::ElementType element) {
    return std::vector(value.data, value.data + value.count * ir::storage_bytes(element));
  };
  auto add = [this, a = copy(lhs, spec_.lhs), b = copy(rhs, spec_.rhs)](std::byte* sum) {
    whole_(a.data(), b.data(), sum);
  };
  if (!run.memory.update_later(accumulator, std::move(add))) return false;
  run.tally.counters.matmul_flops += 2 * spec_.m * spec_.n * spec_.k;
  return true;
}

void Product::spread(const Origin* lhs, const Origin* rhs, Origin* accumulator) const {
  const auto [m, n, k] = std::tuple(spec_.m, spec_.n, spec_.k);
  std::vector<Origin> columns(n, kDefined);
  for (int64_t i = 0; rhs && i < k; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      columns[j] = std::max(columns[j], rhs[spec_.rhs_transposed ? j * k + i : i * n + j]);
    }
  }
  for (int64_t i = 0; i < m; ++i, accumulator += n) {
    const Origin row = lhs && k > 0 ? *std::max_element(lhs + i * k, lhs + (i + 1) * k) : kDefined;
    for (int64_t j = 0; j < n; ++j) accumulator[j] = std::max({accumulator[j], row, columns[j]});
  }
}

}  // namespace plsim::sim
