// Random chains of views, against a plain list of the elements that each names.

#include <numeric>
#include <random>
#include <set>

#include "sim/memory/movement.h"
#include "testing.h"

namespace plsim::sim {
namespace {

constexpr int32_t kOutside = -1;

// For each element in row-major order, its position in the buffer.
struct Listed {
  int32_t at(const ir::Shape& index) const {
    int64_t position = 0;
    for (size_t d = 0; d < shape.size(); ++d) {
      if (index[d] < 0 || index[d] >= shape[d]) return kOutside;
      position = position * shape[d] + index[d];
    }
    return positions[position];
  }

  // `source` turns an index of the result into one of this list.
  void rearrange(const ir::Shape& to, const std::function<ir::Shape(ir::Shape)>& source) {
    Listed result{to};
    for (int64_t i = 0; i < ir::element_count(to); ++i)
      result.positions.push_back(at(source(ir::unravel(i, to))));
    *this = result;
  }

  ir::Shape shape;
  std::vector<int32_t> positions;
};

class RandomView {
 public:
  explicit RandomView(int seed) : random_(seed) {
    for (int64_t rank = between(1, 3); rank > 0; --rank) listed.shape.push_back(between(1, 6));
    allocation_ = {.type = {ir::Type::Kind::kMemRef, ir::ElementType::kI32, listed.shape},
                   .padded_shape = listed.shape};
    listed.positions.resize(ir::element_count(listed.shape));
    std::iota(listed.positions.begin(), listed.positions.end(), 0);
    data_ = listed.positions;
    buffer_ =
        std::make_unique<Buffer>(allocation_, 0, 0, 0, reinterpret_cast<std::byte*>(data_.data()));
    view = View(*buffer_);
    for (int64_t steps = between(1, 4); steps > 0; --steps) {
      const int64_t step = between(0, 4);
      step < 2 ? slice() : step == 2 ? transpose() : step == 3 ? reshape() : squeeze();
    }
    if (between(0, 2) == 0) take();
  }

  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }

  Listed listed;
  View view;

 private:
  void slice() {
    const bool may_overhang = between(0, 3) == 0;
    std::vector<Range> ranges;
    ir::Shape sizes;
    for (const int64_t size : listed.shape) {
      const int64_t start = between(may_overhang ? -1 : 0, size - 1), step = between(1, 3);
      sizes.push_back(between(1, (size - 1 - start) / step + (may_overhang ? 2 : 1)));
      ranges.push_back({start, sizes.back(), step});
    }
    view.slice(ranges, nullptr);
    listed.rearrange(sizes, [&](ir::Shape index) {
      for (size_t d = 0; d < index.size(); ++d)
        index[d] = ranges[d].start + index[d] * ranges[d].step;
      return index;
    });
  }

  void transpose() {
    ir::Shape order(listed.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[between(0, std::ssize(order) - 1)], order.back());
    view.transpose(order);
    const auto permuted = [&](const ir::Shape& all) {
      ir::Shape result;
      for (const int64_t d : order) result.push_back(all[d]);
      return result;
    };
    listed.rearrange(permuted(listed.shape), permuted);  // a swap is its own inverse
  }

  void reshape() {
    const int64_t count = std::ssize(listed.positions);
    int64_t rows = between(1, count);
    while (count % rows != 0) --rows;
    listed.shape = {rows, count / rows};
    view.reshape(listed.shape);
  }

  void squeeze() {
    const auto unit = std::ranges::find(listed.shape, 1);
    if (unit == listed.shape.end() || listed.shape.size() == 1) return;
    view.drop_axis(unit - listed.shape.begin());
    listed.shape.erase(unit);
  }

  void take() {
    ir::Shape indices(between(1, 5));
    const int64_t margin = between(0, 3) == 0 ? 1 : 0;
    for (int64_t& index : indices) index = between(-margin, listed.shape[0] - 1 + margin);
    view.take(indices, nullptr);
    ir::Shape shape = listed.shape;
    shape[0] = std::ssize(indices);
    listed.rearrange(shape, [&](ir::Shape index) {
      index[0] = indices[index[0]];
      return index;
    });
  }

  std::mt19937 random_;
  Allocation allocation_;
  std::vector<int32_t> data_;
  std::unique_ptr<Buffer> buffer_;
};

std::set<int32_t> positions_in(Footprint& footprint) {
  std::set<int32_t> positions;
  int64_t end = -1;
  for (const Interval bytes : footprint.intervals()) {
    REQUIRE(bytes.begin > std::exchange(end, bytes.end));
    for (int64_t at = bytes.begin; at < bytes.end; at += sizeof(int32_t))
      positions.insert(static_cast<int32_t>(at / sizeof(int32_t)));
  }
  return positions;
}

TEST_CASE("a footprint has the elements of its view, in their order, and a mask leaves some out") {
  for (int seed = 0; seed < 5000; ++seed) {
    CAPTURE(seed);
    RandomView random(seed);
    const std::vector<int32_t>& expected = random.listed.positions;
    Footprint footprint;
    footprint.resolve(random.view);

    Scratch scratch;
    Origins origins;
    const Vector value = scratch.reserve(std::ssize(expected), ir::ElementType::kI32);
    read(footprint, value, Fill::kUndefined, origins, {});
    std::vector<int32_t> got(expected.size());
    std::memcpy(got.data(), value.data, got.size() * sizeof got[0]);
    for (size_t i = 0; *value.tainted && i < got.size(); ++i) {
      if (value.origins[i] != kDefined) got[i] = kOutside;
    }
    REQUIRE(got == expected);

    std::vector<uint8_t> mask(expected.size(), 1);
    if (seed % 2 == 0) {
      for (uint8_t& flag : mask) flag = random.between(0, 1);
      footprint.resolve(random.view);
      footprint.restrict_to(mask.data());
    }
    std::set<int32_t> touched;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (mask[i] != 0) touched.insert(expected[i]);
    }
    REQUIRE(footprint.clipped == (touched.erase(kOutside) > 0));
    REQUIRE(positions_in(footprint) == touched);
  }
}

}  // namespace
}  // namespace plsim::sim
