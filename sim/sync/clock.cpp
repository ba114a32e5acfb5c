#include "sim/sync/clock.h"

#include <algorithm>
#include <array>

namespace plsim::sim {

constexpr int kDigitBits = 4;
constexpr uint32_t kFanout = 1U << kDigitBits;

struct Clock::Node {
  int height = 0;  // 0 for a leaf
};

namespace {

using NodePtr = std::shared_ptr<const Clock::Node>;

struct Leaf : Clock::Node {
  std::array<uint32_t, kFanout> times{};
};

uint64_t next_serial() {
  thread_local uint64_t made = 0;
  return ++made;
}

struct Branch : Clock::Node {
  Branch(int level, std::array<NodePtr, kFanout> nodes) : Node{level}, children(std::move(nodes)) {}

  bool is_known_to_cover(const Branch& other) const {
    return std::count(covered.begin(), covered.end(), other.serial) > 0;
  }
  void note_covering(const Branch& other) const {
    std::shift_right(covered.begin(), covered.end(), 1);
    covered[0] = other.serial;
  }

  const std::array<NodePtr, kFanout> children;
  const uint64_t serial = next_serial();
  // A clock that stays ahead of another in every entry shares no node with it. Remembering the
  // last few comparisons keeps joining the two again and again from costing their whole size.
  mutable std::array<uint64_t, 4> covered{};
};

const Leaf& leaf(const NodePtr& node) { return static_cast<const Leaf&>(*node); }
const Branch& branch(const NodePtr& node) { return static_cast<const Branch&>(*node); }
uint32_t digit(uint32_t thread, int height) { return (thread >> (kDigitBits * height)) % kFanout; }
bool fits(uint64_t thread, int height) { return thread >> (kDigitBits * (height + 1)) == 0; }

NodePtr lifted(NodePtr node, int height) {
  while (node && node->height < height) {
    node = std::make_shared<Branch>(node->height + 1, std::array<NodePtr, kFanout>{node});
  }
  return node;
}

NodePtr raised(const NodePtr& node, int height, Epoch epoch) {
  const uint32_t index = digit(epoch.thread, height);
  if (height == 0) {
    auto copy = node ? std::make_shared<Leaf>(leaf(node)) : std::make_shared<Leaf>();
    copy->times[index] = std::max(copy->times[index], epoch.time);
    return copy;
  }
  auto children = node ? branch(node).children : std::array<NodePtr, kFanout>();
  children[index] = raised(children[index], height - 1, epoch);
  return std::make_shared<Branch>(height, std::move(children));
}

// Returns one of its arguments wherever it can, which is what keeps nodes shared.
NodePtr joined(const NodePtr& a, const NodePtr& b) {
  if (!a || a == b) return b;
  if (!b) return a;
  if (a->height == 0) {
    Leaf both;
    for (uint32_t i = 0; i < kFanout; ++i)
      both.times[i] = std::max(leaf(a).times[i], leaf(b).times[i]);
    if (both.times == leaf(b).times) return b;
    return both.times == leaf(a).times ? a : std::make_shared<Leaf>(both);
  }
  if (branch(b).is_known_to_cover(branch(a))) return b;
  if (branch(a).is_known_to_cover(branch(b))) return a;
  std::array<NodePtr, kFanout> children;
  for (uint32_t i = 0; i < kFanout; ++i) {
    children[i] = joined(branch(a).children[i], branch(b).children[i]);
  }
  NodePtr both = children == branch(b).children ? b
                 : children == branch(a).children
                     ? a
                     : std::make_shared<Branch>(a->height, std::move(children));
  if (both != a) branch(both).note_covering(branch(a));
  if (both != b) branch(both).note_covering(branch(b));
  return both;
}

bool node_covers(const NodePtr& a, const NodePtr& b) {
  if (!b || a == b) return true;
  if (!a) return false;
  if (a->height == 0) return std::ranges::equal(leaf(a).times, leaf(b).times, std::greater_equal());
  if (branch(a).is_known_to_cover(branch(b))) return true;
  if (!std::ranges::equal(branch(a).children, branch(b).children, node_covers)) return false;
  branch(a).note_covering(branch(b));
  return true;
}

}  // namespace

bool Clock::covers(Epoch epoch) const {
  const NodePtr* node = &root_;
  if (!root_ || !fits(epoch.thread, root_->height)) return epoch.time == 0;
  while (*node && (*node)->height > 0) {
    node = &branch(*node).children[digit(epoch.thread, (*node)->height)];
  }
  return (*node ? leaf(*node).times[digit(epoch.thread, 0)] : 0) >= epoch.time;
}

bool Clock::covers(const Clock& other) const {
  if (!root_ || !other.root_) return !other.root_;
  return other.root_->height <= root_->height &&
         node_covers(root_, lifted(other.root_, root_->height));
}

void Clock::raise(Epoch epoch) {
  int height = root_ ? root_->height : 0;
  while (!fits(epoch.thread, height)) ++height;
  root_ = raised(lifted(root_, height), height, epoch);
}

void Clock::join(const Clock& other) {
  if (!other.root_ || root_ == other.root_) return;
  const int height = std::max(root_ ? root_->height : 0, other.root_->height);
  root_ = joined(lifted(root_, height), lifted(other.root_, height));
}

void Knowledge::join(const Knowledge& other) {
  seen.join(other.seen);
  implied.join(other.implied);
  for (size_t i = 0; i < fenced.size(); ++i) fenced[i].join(other.fenced[i]);
}

bool Knowledge::covers(const Knowledge& other) const {
  const auto covers_one = [](const Clock& own, const Clock& theirs) { return own.covers(theirs); };
  return seen.covers(other.seen) && std::ranges::equal(fenced, other.fenced, covers_one);
}

bool Timeline::knows(const Completion& completion) const {
  return std::any_of(completion.witnesses.begin(), completion.witnesses.end(),
                     [&](Epoch witness) { return knows(witness); });
}

bool Timeline::knows(const Clock& epochs) const {
  Clock known = knowledge_.seen;
  known.raise(now_);
  return known.covers(epochs);
}

void Timeline::fence(Proxy proxy) {
  release();
  if (proxy != Proxy::kAfterThreadSync) {
    knowledge_.fenced[static_cast<size_t>(proxy)] = knowledge_.seen;
    return;
  }
  tensor_view_ = {knowledge_.seen,
                  knowledge_.fenced[static_cast<size_t>(Proxy::kBeforeThreadSync)]};
}

void Timeline::share_tensor_view(const Timeline& other) {
  tensor_view_.seen.join(other.tensor_view_.seen);
  tensor_view_.fenced.join(other.tensor_view_.fenced);
}

const Knowledge& Timeline::release() {
  knowledge_.seen.raise(now_);
  ++now_.time;
  return knowledge_;
}

}  // namespace plsim::sim
