#include "sim/execution/boxes.h"

namespace plsim::sim {
namespace {

// Calls visit(in_part, in_whole, count) for each run of the box's elements.
template <class Visit>
void for_each_run(const Box& box, Visit visit) {
  const int64_t count = ir::element_count(box.size);
  int64_t run = 1;
  for (size_t d = box.size.size(); d-- > 0;) {
    run *= box.size[d];
    if (box.size[d] != box.whole[d]) break;
  }
  for (int64_t in_part = 0; in_part < count; in_part += run) {
    const ir::Shape index = ir::unravel(in_part, box.size);
    int64_t in_whole = 0;
    for (size_t d = 0; d < index.size(); ++d)
      in_whole = in_whole * box.whole[d] + box.start[d] + index[d];
    visit(in_part, in_whole, run);
  }
}

void copy_run(const UndefinedElements& from, int64_t begin, UndefinedElements& to, int64_t target,
              int64_t count) {
  from.for_each({begin, begin + count}, [&](Interval part, const auto& culprit) {
    to.assign({part.begin - begin + target, part.end - begin + target}, culprit);
  });
}

}  // namespace

UndefinedElements cut_out(const UndefinedElements& array, const Box& box) {
  UndefinedElements part;
  if (array.empty()) return part;
  for_each_run(box, [&](int64_t in_part, int64_t in_whole, int64_t count) {
    copy_run(array, in_whole, part, in_part, count);
  });
  return part;
}

void paste(const UndefinedElements& part, const Box& box, UndefinedElements& array) {
  if (part.empty() && array.empty()) return;
  for_each_run(box, [&](int64_t in_part, int64_t in_whole, int64_t count) {
    array.erase({in_whole, in_whole + count});
    copy_run(part, in_part, array, in_whole, count);
  });
}

}  // namespace plsim::sim
