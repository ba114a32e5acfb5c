#include "semantics/whole_product.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "semantics/host_threads.h"

namespace plsim::semantics {
namespace {

constexpr int64_t kTileRows = 256;
constexpr int64_t kTileColumns = 512;
constexpr int64_t kTileDepth = 1024;
// Every unit's pass or block divides this, so a cut at a multiple of it changes no bit.
constexpr int64_t kLongestPass = 256;
static_assert(kTileDepth % kLongestPass == 0);

struct Stretch {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

// A tile of one matrix of the result. The offsets count elements, to the start of each matrix.
struct Tile {
  int64_t lhs, rhs, result;
  Stretch rows, columns, terms;
};

void add_tiles(std::vector<Tile>& tiles, const Tile& whole) {
  for (int64_t top = whole.rows.begin; top < whole.rows.end; top += kTileRows) {
    for (int64_t left = 0; left < whole.columns.end; left += kTileColumns) {
      Tile& tile = tiles.emplace_back(whole);
      tile.rows = {top, std::min(top + kTileRows, whole.rows.end)};
      tile.columns = {left, std::min(left + kTileColumns, whole.columns.end)};
    }
  }
}

void copy_rows(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t rows,
               int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<std::byte*>(to) + row * to_stride,
                static_cast<const std::byte*>(from) + row * from_stride, bytes);
  }
}

class TileMultiplier {
 public:
  explicit TileMultiplier(const WholeProduct& product) : product_(product) {}

  void operator()(const Tile& tile) {
    constexpr int64_t kSum = sizeof(float);
    const int64_t width = tile.columns.size();
    sums_.assign(tile.rows.size() * width, 0);
    for (int64_t first = tile.terms.begin / kLongestPass * kLongestPass;
         first < tile.terms.end && !product_.is_cancelled(); first += kTileDepth) {
      accumulate(tile, {first, std::min(first + kTileDepth, tile.terms.end)});
    }
    const int64_t n = product_.spec.n;
    copy_rows(product_.result + tile.result + tile.rows.begin * n + tile.columns.begin, n * kSum,
              sums_.data(), width * kSum, tile.rows.size(), width * kSum);
  }

 private:
  // What `depth` has before the tile's terms counts as zero, as in a kernel that masks it.
  void accumulate(const Tile& tile, Stretch depth) {
    const MatmulSpec& whole = product_.spec;
    MatmulSpec spec = whole;
    spec.m = tile.rows.size();
    spec.n = tile.columns.size();
    spec.k = depth.size();
    const int64_t a = ir::storage_bytes(spec.lhs);
    const int64_t b = ir::storage_bytes(spec.rhs);
    const Stretch used{std::max(depth.begin, tile.terms.begin), depth.end};
    const int64_t masked = used.begin - depth.begin;
    if (masked > 0) {
      lhs_.clear();
      rhs_.clear();
    }
    lhs_.resize(spec.m * spec.k * a);
    rhs_.resize(spec.k * spec.n * b);
    copy_rows(lhs_.data() + masked * a, spec.k * a,
              product_.lhs + (tile.lhs + tile.rows.begin * whole.k + used.begin) * a, whole.k * a,
              spec.m, used.size() * a);
    copy_rows(rhs_.data() + masked * spec.n * b, spec.n * b,
              product_.rhs + (tile.rhs + used.begin * whole.n + tile.columns.begin) * b,
              whole.n * b, used.size(), spec.n * b);
    matmul_kernel(product_.chip, spec)(lhs_.data(), rhs_.data(), sums_.data());
  }

  const WholeProduct& product_;
  std::vector<std::byte> lhs_, rhs_;
  std::vector<float> sums_;
};

void multiply(const WholeProduct& product, const std::vector<Tile>& tiles) {
  std::atomic<size_t> next = 0;
  const auto workers = std::clamp<size_t>(tiles.size(), 1, free_host_threads());
  in_parallel(static_cast<int>(workers), [&](int /*worker*/) {
    TileMultiplier multiplier(product);
    for (size_t i = next++; i < tiles.size() && !product.is_cancelled(); i = next++)
      multiplier(tiles[i]);
  });
}

// Calls visit(group, stretch) for each group that has a part of 0 to `limit`.
template <class Visit>
void for_each_group(std::span<const int32_t> sizes, int64_t limit, Visit visit) {
  int64_t begin = 0;
  for (int64_t group = 0; group < std::ssize(sizes); ++group) {
    const int64_t end = std::clamp<int64_t>(begin + sizes[group], begin, limit);
    if (begin < end) visit(group, Stretch{begin, end});
    begin = end;
  }
}

}  // namespace

void WholeProduct::multiply_batches(int64_t batch) const {
  const auto [m, n, k] = std::tuple(spec.m, spec.n, spec.k);
  std::vector<Tile> tiles;
  for (int64_t i = 0; i < batch; ++i)
    add_tiles(tiles, {i * m * k, i * k * n, i * m * n, {0, m}, {0, n}, {0, k}});
  multiply(*this, tiles);
}

void WholeProduct::multiply_groups_of_rows(std::span<const int32_t> sizes) const {
  std::fill_n(result, spec.m * spec.n, 0);
  std::vector<Tile> tiles;
  for_each_group(sizes, spec.m, [&](int64_t group, Stretch rows) {
    add_tiles(tiles, {0, group * spec.k * spec.n, 0, rows, {0, spec.n}, {0, spec.k}});
  });
  multiply(*this, tiles);
}

void WholeProduct::multiply_groups_of_terms(std::span<const int32_t> sizes) const {
  std::fill_n(result, sizes.size() * spec.m * spec.n, 0);
  std::vector<Tile> tiles;
  for_each_group(sizes, spec.k, [&](int64_t group, Stretch terms) {
    add_tiles(tiles, {0, 0, group * spec.m * spec.n, {0, spec.m}, {0, spec.n}, terms});
  });
  multiply(*this, tiles);
}

}  // namespace plsim::semantics
