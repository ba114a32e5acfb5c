#pragma once

#include <array>
#include <boost/container/small_vector.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstdint>
#include <memory>

#include "sim/recycling.h"
#include "sim/vocabulary.h"

namespace plsim::sim {

// One run stays on one host thread, so its reference counts need not be atomic.
template <class T>
struct Counted : boost::intrusive_ref_counter<T, boost::thread_unsafe_counter> {
  Counted() noexcept {}  // NOLINT(modernize-use-equals-default): so that T can be an aggregate

  static void* operator new(size_t) { return SpareBlocks<sizeof(T)>::take(); }
  static void operator delete(void* memory) { SpareBlocks<sizeof(T)>::give(memory); }
};

// A stretch of one thread's life between two of its releases.
struct Epoch {
  uint32_t thread = 0;
  uint32_t time = 0;  // every clock covers time 0
};

// A vector clock as an immutable trie. Copies share their nodes, so a join costs what the two
// clocks differ by, and not the number of threads.
class Clock {
 public:
  bool covers(Epoch epoch) const;
  bool covers(const Clock& other) const;
  void raise(Epoch epoch);
  void join(const Clock& other);

  struct Node;

 private:
  std::shared_ptr<const Node> root_;
};

// What has happened before a point, and what of it has also passed each kind of proxy fence.
struct Knowledge {
  Clock seen;
  std::array<Clock, kFencedProxies> fenced;
  // Has happened too, since a copy cannot land before it is issued; but its writes may not show.
  Clock implied;

  bool has_happened(Epoch epoch) const { return seen.covers(epoch) || implied.covers(epoch); }

  void join(const Knowledge& other);
  bool covers(const Knowledge& other) const;
};

class Payload;

// The end of an asynchronous access. Only a wait can learn of it, so in place of a clock entry
// of its own it lists the epochs of the waits that did.
struct Completion : Counted<Completion> {
  boost::container::small_vector<Epoch, 2> witnesses;
  NearMiss near_miss = NearMiss::kNone;
  bool outlives_launch = false;  // a later launch is to wait for it
  bool is_revocable = false;     // a transfer that starts later can take back its witnesses

  uint64_t pipeline = 0;  // of a tcgen05 MMA: its accumulator, shape and kind

  // Of a subcore's DMA, which may write what another does if the bits are the same.
  bool may_be_repeated = false;
  bool is_inferred = false;          // its witnesses rest on an inference, so far
  const Payload* payload = nullptr;  // until it has landed

  // Remote DMAs on one channel arrive in order once the earlier one's send has been awaited.
  uint64_t channel = 0;
  uint64_t sent_rank = 0;     // this DMA's place among the channel's awaited sends, from 1
  uint64_t follows_rank = 0;  // how many of them came before it started

  bool arrives_before(const Completion& later) const {
    return sent_rank != 0 && channel == later.channel && sent_rank <= later.follows_rank;
  }
};
using CompletionPtr = boost::intrusive_ptr<Completion>;

// One thread's place in the happens-before order.
class Timeline {
 public:
  explicit Timeline(uint32_t thread) : now_{thread, 1} {}

  Epoch now() const { return now_; }
  const Knowledge& knowledge() const { return knowledge_; }
  bool knows(Epoch epoch) const {
    return epoch.thread == now_.thread || knowledge_.seen.covers(epoch);
  }
  bool knows(const Completion& completion) const;
  bool knows(const Clock& epochs) const;

  const Knowledge& release();
  void acquire(const Knowledge& other) { knowledge_.join(other); }
  void witness(Completion& completion) const { completion.witnesses.push_back(now_); }
  void fence(Proxy proxy);
  bool has_fenced(Proxy proxy, Epoch epoch) const {
    return knowledge_.fenced[static_cast<size_t>(proxy)].covers(epoch);
  }

  // What the thread knew at its last kAfterThreadSync fence, and what of that had passed a
  // kBeforeThreadSync one. No release hands these on.
  struct TensorView {
    Clock seen, fenced;
  };
  const TensorView& tensor_view() const { return tensor_view_; }
  // For a warp and its warpgroup, which are the same lanes.
  void share_tensor_view(const Timeline& other);

 private:
  Epoch now_;
  Knowledge knowledge_;
  TensorView tensor_view_;
};

}  // namespace plsim::sim
