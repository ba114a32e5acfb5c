#include "ir/signature.h"

#include <algorithm>

#include "ir/errors.h"

namespace plsim::ir {

bool Group::accepts(const Type& type) const {
  const bool number = is_number(type.element);
  const bool value = number && !type.is_memref();
  const bool scalar = type.kind == Type::Kind::kScalar;
  switch (letter) {
    case 'f':
      return value && is_float(type.element);
    case 'i':
      return value && is_integer(type.element);
    case 'b':
      return value && type.element == ElementType::kI1;
    case 'v':
      return value;
    case 'n':
      return scalar && is_integer(type.element);
    case 'p':
      return scalar && type.element == ElementType::kI1;
    case 'm':
      return type.is_memref() && number;
    case 's':
      return type.is_memref() && is_semaphore(type.element);
    case 'r':
      return type.is_memref() && type.element == ElementType::kBarrier;
    case 'x':
      return type.is_memref();
    default:
      return value || type.is_memref();
  }
}

std::string_view Group::description() const {
  switch (letter) {
    case 'f':
      return "floats";
    case 'i':
      return "integers";
    case 'b':
      return "booleans";
    case 'v':
      return "a scalar or vector";
    case 'n':
      return "one integer";
    case 'p':
      return "one boolean";
    case 'm':
      return "a ref to data";
    case 's':
      return "a ref to semaphores";
    case 'r':
      return "a ref to barriers";
    case 'x':
      return "a ref";
    default:
      return "a value or ref";
  }
}

std::vector<Group> parse_signature(std::string_view signature) {
  std::vector<Group> groups;
  for (char symbol : signature) {
    if (symbol == '?' || symbol == '*') {
      groups.back().repeat = symbol;
    } else if (symbol != ' ') {
      groups.push_back({symbol, ' '});
    }
  }
  return groups;
}

std::vector<int64_t> group_sizes(const std::vector<Group>& groups, size_t count,
                                 const Attribute* stated_sizes) {
  const auto fixed = [](const Group& group) { return group.repeat == ' '; };
  int64_t spare = static_cast<int64_t>(count) - std::count_if(groups.begin(), groups.end(), fixed);
  std::vector<int64_t> sizes;
  if (stated_sizes) {
    sizes = stated_sizes->as_ints();
    // JAX versions differ in how many optional groups end an op.
    while (sizes.size() > groups.size() && sizes.back() == 0) sizes.pop_back();
    if (sizes.size() < groups.size()) sizes.resize(groups.size());
  } else {
    for (const Group& group : groups) {
      const int64_t size = fixed(group) ? 1 : group.repeat == '?' ? spare > 0 : spare;
      sizes.push_back(size);
      if (!fixed(group)) spare -= size;
    }
  }
  bool fits = sizes.size() == groups.size();
  int64_t left = static_cast<int64_t>(count);
  for (size_t i = 0; fits && i < groups.size(); ++i) {
    fits = sizes[i] >= (fixed(groups[i]) ? 1 : 0) && sizes[i] <= left &&
           (groups[i].repeat == '*' || sizes[i] <= 1);
    if (fits) left -= sizes[i];
  }
  if (!fits || left != 0) throw BadInput("wrong number of operands or results");
  return sizes;
}

}  // namespace plsim::ir
