#include "semantics/convolution.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <sstream>

#include "ir/verifier_rules.h"
#include "semantics/rearrange.h"

namespace plsim::semantics {
namespace {

using ir::require;

constexpr int64_t kMaxMatrixElements = int64_t{1} << 27;

// An operand with its dimensions in a fixed order: two that the op names, then the spatial ones.
// They are (batch, feature) for the input and result, and (input, output feature) for the weights.
struct Operand {
  Operand(const ir::Type& type, std::span<const int64_t> order) {
    ir::Shape all(type.rank());
    std::iota(all.begin(), all.end(), 0);
    require(std::ranges::is_permutation(order, all), "must name each dimension once");
    if (type.count() > kMaxMatrixElements) throw Unsupported("a convolution of this size");
    const ir::Shape dense = row_major_strides(type.shape);
    for (const int64_t dimension : order) {
      sizes.push_back(type.shape[dimension]);
      strides.push_back(dense[dimension]);
    }
  }

  ir::Shape spatial_sizes() const { return {sizes.begin() + 2, sizes.end()}; }
  int32_t position(int64_t first, int64_t second, const ir::Shape& place) const {
    return static_cast<int32_t>(std::inner_product(place.begin(), place.end(), strides.begin() + 2,
                                                   first * strides[0] + second * strides[1]));
  }

  ir::Shape sizes, strides;
};

ir::Shape numbers_in(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
  std::istringstream stream(text);
  return {std::istream_iterator<int64_t>(stream), {}};
}

// All indices of `shape`, in row-major order.
std::vector<ir::Shape> indices_of(const ir::Shape& shape) {
  std::vector<ir::Shape> indices(ir::element_count(shape), ir::Shape(shape.size()));
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    for (int64_t d = std::ssize(shape), rest = i; d-- > 0; rest /= shape[d])
      indices[i][d] = rest % shape[d];
  }
  return indices;
}

// How the weights slide over the input.
class Window {
 public:
  Window(const ir::Operation& op, ir::Shape input, ir::Shape taps)
      : input_(std::move(input)),
        taps_(std::move(taps)),
        strides_(read(op, "window_strides", 1, 1)),
        padding_(read(op, "padding", 2, -kMaxMatrixElements)),
        input_dilation_(read(op, "lhs_dilation", 1, 1)),
        tap_dilation_(read(op, "rhs_dilation", 1, 1)),
        reversed_(read(op, "window_reversal", 1, 0)) {}

  // Sets `place` to the input's index under a tap, or returns false if a zero lies there.
  bool locate(const ir::Shape& output, const ir::Shape& tap, ir::Shape& place) const {
    for (size_t d = 0; d < input_.size(); ++d) {
      const int64_t step = reversed_[d] != 0 ? taps_[d] - 1 - tap[d] : tap[d];
      const int64_t dilated = output[d] * strides_[d] + step * tap_dilation_[d] - padding_[2 * d];
      place[d] = dilated / input_dilation_[d];
      if (dilated < 0 || dilated % input_dilation_[d] != 0 || place[d] >= input_[d]) return false;
    }
    return true;
  }

 private:
  ir::Shape read(const ir::Operation& op, std::string_view name, size_t per_dimension,
                 int64_t lowest) const {
    ir::Shape values = op.at(name).as_ints();
    const auto fits = [&](int64_t value) { return value >= lowest && value <= kMaxMatrixElements; };
    require(values.size() == per_dimension * input_.size() && std::ranges::all_of(values, fits),
            "bad " + std::string(name));
    return values;
  }

  ir::Shape input_, taps_, strides_, padding_, input_dilation_, tap_dilation_, reversed_;
};

}  // namespace

Convolution::Convolution(const ir::Operation& op) {
  const ir::Shape numbers = numbers_in(std::string(op.at("dimension_numbers").as_text()));
  const size_t rank = op.result_type().rank();
  require(rank >= 2 && numbers.size() == 3 * rank && op.operand_type(2) == op.result_type(),
          "wrong dimension numbers or accumulator");
  const Operand input(op.operand_type(0), std::span(numbers).first(rank));
  const Operand kernel(op.operand_type(1), std::span(numbers).subspan(rank, rank));
  const Operand output(op.result_type(), std::span(numbers).last(rank));
  const int64_t by_feature = op.int_or("feature_group_count", 1);
  const int64_t by_batch = op.int_or("batch_group_count", 1);
  groups = std::max(by_feature, by_batch);
  const int64_t batch = output.sizes[0];
  const int64_t features = kernel.sizes[0];
  require(std::min(by_feature, by_batch) == 1 && groups <= output.sizes[1] &&
              output.sizes[1] % groups == 0 && output.sizes[1] == kernel.sizes[1] &&
              input.sizes[0] == batch * by_batch && input.sizes[1] == features * by_feature &&
              op.result_type().count() > 0 && op.operand_type(1).count() > 0,
          "the shapes do not fit the groups");
  const Window window(op, input.spatial_sizes(), kernel.spatial_sizes());
  m = batch * ir::element_count(output.spatial_sizes());
  n = output.sizes[1] / groups;
  k = features * ir::element_count(kernel.spatial_sizes());
  if (groups * m * k > kMaxMatrixElements) throw Unsupported("a convolution of this size");

  const std::vector<ir::Shape> outputs = indices_of(output.spatial_sizes());
  const std::vector<ir::Shape> taps = indices_of(kernel.spatial_sizes());
  ir::Shape place(rank - 2);
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t term = 0; term < k; ++term) {
      for (int64_t column = group * n; column < (group + 1) * n; ++column)
        weights.push_back(kernel.position(term % features, column, taps[term / features]));
    }
    for (int64_t row = 0; row < m; ++row) {
      const ir::Shape& at = outputs[row / batch];
      for (int64_t column = group * n; column < (group + 1) * n; ++column)
        result.push_back(output.position(row % batch, column, at));
      const int64_t item = row % batch + (by_batch > 1 ? group * batch : 0);
      const int64_t first = by_feature > 1 ? group * features : 0;
      for (const ir::Shape& tap : taps) {
        const bool is_inside = window.locate(at, tap, place);
        for (int64_t feature = first; feature < first + features; ++feature)
          patches.push_back(is_inside ? input.position(item, feature, place) : kPadding);
      }
    }
  }
}

}  // namespace plsim::semantics
