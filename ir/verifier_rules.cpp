#include "ir/verifier_rules.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace plsim::ir {
namespace {

bool is_dimension(int64_t dimension, const Type& type) {
  return dimension >= 0 && dimension < static_cast<int64_t>(type.rank());
}

bool is_permutation(Shape dimensions, size_t rank) {
  Shape identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  std::sort(dimensions.begin(), dimensions.end());
  return dimensions == identity;
}

Shape without_units(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Shape pick(const Shape& shape, const Shape& dimensions) {
  Shape picked;
  for (int64_t dimension : dimensions) picked.push_back(shape[dimension]);
  return picked;
}

void require_same_element(const Type& a, const Type& b) {
  require(a.element == b.element, "element types differ");
}

void check_uniform(const Operation& op, bool same_element) {
  const Type& result = op.result_type();
  const auto check = [&](const Type& type) {
    require(type.shape == result.shape, "shapes differ");
    if (same_element) require_same_element(type, result);
  };
  require(!op.operands.empty(), "needs an operand");
  for (const Value* operand : op.operands) check(operand->type);
  for (const auto& other : op.results) check(other->type);
}

void check_constant(const Operation& op) {
  const Attribute& value = op.at("value");
  require(value.kind == Attribute::Kind::kNumber || value.kind == Attribute::Kind::kDense,
          "the value must be a number or dense<...>");
  require(!value.type || *value.type == op.result_type(), "the value has another type");
}

void check_bitcast(const Type& from, const Type& to) {
  Shape before = from.shape;
  Shape after = to.shape;
  require(before.size() == after.size(), "ranks differ");
  if (bit_width(from.element) != bit_width(to.element)) {
    require(before.size() >= 2, "a change of width needs two dimensions");
    const auto scale = [](int64_t& rows, int bits) {
      rows = rows == kDynamic ? rows : rows * bits;
    };
    scale(before.end()[-2], bit_width(from.element));
    scale(after.end()[-2], bit_width(to.element));
  }
  require(before == after, "the shapes do not hold the same bits");
}

void check_broadcast(const Type& from, const Type& to) {
  require_same_element(from, to);
  require(from.rank() <= to.rank(), "the result has a lower rank");
  for (size_t back = 1; back <= from.rank(); ++back) {
    const int64_t size = from.shape[from.rank() - back];
    require(size == 1 || size == to.shape[to.rank() - back], "the shapes do not broadcast");
  }
}

void check_extract(const Operation& op, const Type& from, const Type& to) {
  const Shape position = op.at("static_position").as_ints();
  require_same_element(from, to);
  require(position.size() <= from.rank(), "too many indices");
  for (size_t i = 0; i < position.size(); ++i) {
    require(position[i] >= 0 && position[i] < from.shape[i], "the position is outside the vector");
  }
  require(Shape(from.shape.begin() + position.size(), from.shape.end()) == to.shape,
          "wrong result shape");
}

void check_extract_slice(const Operation& op, const Type& from, const Type& to) {
  const Shape offsets = op.at("offsets").as_ints();
  const Shape sizes = op.at("sizes").as_ints();
  const Shape strides = op.at("strides").as_ints();
  require_same_element(from, to);
  require(offsets.size() <= from.rank() && sizes.size() == offsets.size() &&
              strides.size() == offsets.size(),
          "needs an offset, a size and a stride for each dimension");
  Shape expected = from.shape;
  for (size_t i = 0; i < offsets.size(); ++i) {
    require(offsets[i] >= 0 && offsets[i] < from.shape[i] && strides[i] > 0 && sizes[i] > 0 &&
                strides[i] <= kMaxElements &&
                sizes[i] - 1 <= (from.shape[i] - 1 - offsets[i]) / strides[i],
            "the slice is outside the vector");
    expected[i] = sizes[i];
  }
  require(expected == to.shape, "wrong result shape");
}

void check_concatenate(const Operation& op, const Type& result) {
  const int64_t dimension = op.at("dimension").as_int();
  require(is_dimension(dimension, result), "no such dimension");
  int64_t total = 0;
  for (const Value* operand : op.operands) {
    Type part = operand->type;
    require(part.rank() == result.rank(), "ranks differ");
    total += std::exchange(part.shape[dimension], result.shape[dimension]);
    require(part == result, "operands differ outside the joined dimension");
  }
  require(total == result.shape[dimension], "wrong result shape");
}

int64_t only_dimension(const Operation& op, const Type& type) {
  const Shape dimensions = op.at("dimensions").as_ints();
  require(dimensions.size() == 1 && is_dimension(dimensions[0], type), "needs one dimension");
  return dimensions[0];
}

void check_gather(const Operation& op, Type from, const Type& to) {
  const int64_t dimension = only_dimension(op, from);
  require(op.operand_type(1).shape == to.shape && from.rank() == to.rank(), "shapes differ");
  require(from.shape[dimension] > 0, "nothing to gather from");
  from.shape[dimension] = to.shape[dimension];
  require(from == to, "shapes differ outside the gathered dimension");
}

void check_reduce(const Operation& op, const Type& from, const Type& to) {
  Shape kept = from.shape;
  for (int64_t dimension : op.at("reduction_dims").as_ints()) {
    require(is_dimension(dimension, from) && kept[dimension] != -1, "no such dimension");
    kept[dimension] = -1;
  }
  std::erase(kept, -1);
  require_same_element(from, to);
  require(kept == to.shape && op.operand_type(1) == to, "wrong result or accumulator shape");
}

void check_reduce_index(const Operation& op, const Type& from, const Type& to) {
  const int64_t axis = op.at("axis").as_int();
  require(is_dimension(axis, from) && from.shape[axis] > 0, "no such dimension");
  require(to.count() * from.shape[axis] == from.count(), "wrong result shape");
}

void check_matmul(const Operation& op) {
  const DotDimensions dot = dot_dimensions(op);
  const Shape& lhs = op.operand_type(0).shape;
  const Shape& rhs = op.operand_type(1).shape;
  require(
      is_permutation(joined({dot.lhs_batch, dot.lhs_free, dot.lhs_contracting}), lhs.size()) &&
          is_permutation(joined({dot.rhs_batch, dot.rhs_free, dot.rhs_contracting}), rhs.size()),
      "the dimension numbers must name each dimension once");
  require(pick(lhs, dot.lhs_contracting) == pick(rhs, dot.rhs_contracting) &&
              pick(lhs, dot.lhs_batch) == pick(rhs, dot.rhs_batch),
          "contracted or batch dimensions differ");
  require(joined({pick(lhs, dot.lhs_batch), pick(lhs, dot.lhs_free), pick(rhs, dot.rhs_free)}) ==
                  op.result_type().shape &&
              op.operand_type(2) == op.result_type(),
          "wrong result or accumulator shape");
}

void check_mma(const Operation& op) {
  for (const Value* operand : op.operands) {
    require(operand->type.rank() == 2 && !operand->type.is_dynamic(), "needs matrices");
  }
  const Shape& a = op.operand_type(1).shape;
  const Shape& b = op.operand_type(2).shape;
  require(a[1] == b[0] && op.operand_type(0).shape == Shape{a[0], b[1]}, "shapes do not multiply");
  require(op.results.empty() || op.result_type() == op.operand_type(0), "wrong result type");
}

void check_strides(const Operation& op, size_t rank, bool may_be_absent) {
  const Attribute* attribute = op.find("strides");
  const Shape strides = attribute ? attribute->as_ints() : Shape();
  require(strides.size() == rank || (may_be_absent && strides.empty()),
          "needs a stride for each dimension");
  for (int64_t stride : strides) require(stride >= 0 && stride <= INT32_MAX, "bad stride");
}

void check_ref_slice(const Operation& op, const Type& from, const Type& to) {
  require_same_element(from, to);
  require(from.rank() == to.rank() && op.group(1).size() == from.rank(),
          "needs a start for each dimension");
  const size_t dynamic = std::count(to.shape.begin(), to.shape.end(), kDynamic);
  require(op.operands.size() == 1 + from.rank() + dynamic, "needs a size for each '?'");
  check_strides(op, from.rank(), op.code == OpCode::tpu_memref_slice);
}

void check_access(const Operation& op, const Type& value, size_t ref_group) {
  const Type& ref = op.operand_type(ref_group);
  require_same_element(value, ref);
  require(op.group(ref_group + 1).size() == ref.rank(), "needs an index for each dimension");
  require(value.rank() <= ref.rank(), "the value has more dimensions than the ref");
  check_strides(op, ref.rank(), info(op.code).attributes.empty());
  if (const Value* mask = op.code == OpCode::tpu_vector_store ? op.optional(3) : nullptr) {
    require(mask->type.shape == value.shape, "the mask has another shape");
  }
}

void check_same_elements(const Type& a, const Type& b) {
  require_same_element(a, b);
  require(a.shape == b.shape, "shapes differ");
}

}  // namespace

void require(bool condition, std::string_view message) {
  if (!condition) throw BadInput(std::string(message));
}

DotDimensions dot_dimensions(const Operation& matmul) {
  const auto lists = matmul.at("dimension_numbers").as_int_lists();
  require(lists.size() == 7, "the dimension numbers need seven lists");
  return {lists[0], lists[1], lists[2], lists[3], lists[4], lists[5], lists[6]};
}

void check_type_rule(const Operation& op) {
  static const Type kAbsent;
  const Type& from = op.operands.empty() ? kAbsent : op.operand_type(0);
  const Type& to = op.results.empty() ? kAbsent : op.result_type();
  switch (info(op.code).rule) {
    case Rule::kConstant:
      return check_constant(op);
    case Rule::kSameType:
      return check_uniform(op, true);
    case Rule::kSameShape:
      return check_uniform(op, false);
    case Rule::kCompare:
      require(from == op.operand_type(1), "operand types differ");
      return check_uniform(op, false);
    case Rule::kSelect:
      require(op.operand_type(1) == to && op.operand_type(2) == to, "operand types differ");
      return require(from.rank() == 0 || (from.shape == to.shape && !to.is_memref()),
                     "the mask has another shape");
    case Rule::kBitcast:
      return check_bitcast(from, to);
    case Rule::kBroadcast:
      return check_broadcast(from, to);
    case Rule::kReshape:
      require_same_element(from, to);
      return require(from.is_dynamic() || to.is_dynamic() || from.count() == to.count(),
                     "element counts differ");
    case Rule::kExtract:
      return check_extract(op, from, to);
    case Rule::kExtractSlice:
      return check_extract_slice(op, from, to);
    case Rule::kTranspose: {
      const Shape permutation = op.at("permutation").as_ints();
      require_same_element(from, to);
      require(is_permutation(permutation, from.rank()), "not a permutation");
      return require(pick(from.shape, permutation) == to.shape, "wrong result shape");
    }
    case Rule::kConcatenate:
      return check_concatenate(op, to);
    case Rule::kIota:
      only_dimension(op, to);
      return;
    case Rule::kRotate:
      require(from == to && is_dimension(op.at("dimension").as_int(), to), "no such dimension");
      return require(is_dimension(op.int_or("stride_dimension", 0), to), "no such dimension");
    case Rule::kGather:
      return check_gather(op, from, to);
    case Rule::kReduce:
      return check_reduce(op, from, to);
    case Rule::kReduceIndex:
      return check_reduce_index(op, from, to);
    case Rule::kMatmul:
      return check_matmul(op);
    case Rule::kMma:
      return check_mma(op);
    case Rule::kAllocation:
      for (const auto& result : op.results)
        require(!result->type.is_dynamic(), "needs a static shape");
      return;
    case Rule::kRefSlice:
      return check_ref_slice(op, from, to);
    case Rule::kRefSqueeze:
      require_same_element(from, to);
      return require(
          to.rank() <= from.rank() && without_units(from.shape) == without_units(to.shape),
          "may drop only dimensions of size 1");
    case Rule::kRefPad:
      require_same_element(from, to);
      return require(
          !to.is_dynamic() && std::ranges::equal(from.shape, to.shape, std::less_equal()),
          "may only make dimensions longer");
    case Rule::kSameRef:
      return check_same_elements(from, to);
    case Rule::kAlias: {
      const int64_t offset = op.at("offset").as_int();
      return require(!from.is_dynamic() && !to.is_dynamic() && offset >= 0 &&
                         offset <= from.bytes() - to.bytes(),
                     "the member is outside the union");
    }
    case Rule::kLoad:
      return check_access(op, to, 0);
    case Rule::kStore:
      return check_access(op, from, 1);
    case Rule::kWholeRef:
      return check_same_elements(from, op.results.empty() ? op.operand_type(1) : to);
    case Rule::kCopy:
      return check_same_elements(from, op.operand_type(1));
    default:
      return;
  }
}

}  // namespace plsim::ir
