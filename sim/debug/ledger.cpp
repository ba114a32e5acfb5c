#include "sim/debug/ledger.h"

#include <map>

namespace plsim::sim::debug {
namespace {

constexpr int64_t kMarksInRoom = 16;
constexpr int64_t kBytesOfAnEntry = 1024;
constexpr int kMostReplays = 32;

// The position among `count` pieces, `stride` apart from `first` on, of the one that holds `byte`.
std::optional<int64_t> piece_of(int64_t byte, int64_t first, int64_t stride, const Stripe& stripe) {
  const int64_t piece = stride == 0 ? 0 : (byte - first) / stride;
  const int64_t within = byte - first - piece * stride;
  if (piece < 0 || piece >= stripe.count || within < 0 || within >= stripe.width)
    return std::nullopt;
  return piece;
}

bool is_product(const ir::Operation& op) {
  return ir::info(op.code).numerics == ir::Numerics::kMatrixUnit;
}

}  // namespace

std::optional<int64_t> Placement::address_of(int64_t element) const {
  for (const Stripe& stripe : stripes) {
    if (const auto piece =
            piece_of(element * element_bytes, stripe.value, stripe.value_stride, stripe))
      return stripe.memory + *piece * stripe.memory_stride;
  }
  return std::nullopt;
}

std::optional<int64_t> Placement::element_at(int64_t address) const {
  // Where an address is listed twice, the later one stays.
  for (auto stripe = stripes.rbegin(); stripe != stripes.rend(); ++stripe) {
    if (const auto piece = piece_of(address, stripe->memory, stripe->memory_stride, *stripe))
      return (stripe->value + *piece * stripe->value_stride) / element_bytes;
  }
  return std::nullopt;
}

// Numbers all entries, and keeps those from `first` to `last`.
class Ledger::Keeper final : public trace::Replay {
 public:
  Keeper(Ledger& ledger, int64_t first, int64_t last)
      : Replay(ledger.recording_, ledger.table_), ledger_(ledger), first_(first), last_(last) {}

  using Replay::buffers;
  using Replay::run;

  void play_to(int32_t step, std::function<void()> look) {
    goal_ = step;
    look_ = std::move(look);
    play(ledger_.poll_);
  }

  Datum whole(const Buffer& buffer) const {
    const View view(const_cast<Buffer&>(buffer));  // which is only read
    Footprint footprint;
    footprint.resolve(view);
    return input(view, footprint);
  }

  void on_access(const Access& access) override {
    Replay::on_access(access);
    if (!access.has_transfer()) note(access.view, access.footprint, access.kind, access.via);
  }

  void on_start(const Transfer& transfer) override {
    Replay::on_start(transfer);
    if (!operands_.empty()) carried_[&transfer] = operands_;
  }

  void before_landing(const Transfer& transfer) override {
    Replay::before_landing(transfer);
    open(transfer.site);
    if (auto carried = carried_.extract(&transfer)) operands_ = std::move(carried.mapped());
    for (const trace::Flight::End& end : flights().at(&transfer).ends) {
      Footprint footprint;
      footprint.resolve(end.view);
      note(end.view, footprint, end.kind, end.via);
    }
  }

  void on_assign(const Thread& thread, const Slot& target, const Thread& from,
                 const Slot* source) override {
    const Maker maker = source ? maker_of(from, *source) : Maker();
    maker_of(thread, target) = maker;
  }

 private:
  struct Written {
    View view;
    Footprint footprint;
  };

  bool keeps() const { return count_ >= first_; }

  Maker& maker_of(const Thread& thread, const Slot& slot) {
    std::vector<Maker>& makers = makers_[thread.id];
    makers.resize(run().program.frame.slots);
    return makers[slot.index];
  }

  Placement placement_of(const Footprint& footprint) const {
    const Buffer& buffer = *footprint.buffer;
    return {&buffer.allocation, run().device_of(buffer), footprint.element_bytes,
            footprint.stripes};
  }

  Datum input(const View& view, Footprint& footprint) const {
    Placement placement = placement_of(footprint);
    if (const auto known = writers_.find(view.buffer->serial); known != writers_.end()) {
      for (const Interval range : footprint.intervals()) {
        known->second.for_each(range, [&](Interval part, Maker maker) {
          placement.writers.emplace_back(part, maker);
        });
      }
    }
    return {.value = trace::Snapshot(view), .memory = std::move(placement)};
  }

  void open(const Site& site) {
    site_ = site;
    via_ = Via::kThread;
    bytes_ = kBytesOfAnEntry;
    operands_.clear();
    read_.clear();
    written_.clear();
  }

  void note(const View& view, Footprint& footprint, AccessKind kind, Via via) {
    if (!view.buffer->data) return;
    via_ = via;
    bytes_ += 2 * view.count() * (footprint.element_bytes + 1);
    if (keeps() && (kind != AccessKind::kWrite || is_product(*site_.op))) {
      read_.push_back(input(view, footprint));
      read_.back().is_updated = kind != AccessKind::kRead;
    }
    if (kind != AccessKind::kRead) written_.push_back({view, footprint});
  }

  void before_instruction(const Thread& thread, size_t) override {
    const ir::Operation& op = *thread.site().op;
    open(thread.site());
    if (op.effects().has(ir::Effects::kSteers)) return;
    // What starts now may land within the stretch that is kept.
    const bool lands_later =
        op.effects().writes != 0 && (is_product(op) || op.code == ir::OpCode::plsim_async_store);
    for (const ir::Value* operand : op.operands) {
      if (operand->type.is_memref()) continue;
      bytes_ += operand->type.bytes() + operand->type.count();
      if (!keeps() && !lands_later) continue;
      const Slot& slot = run().program.slots.at(operand);
      operands_.push_back({{thread.vector(slot), operand->type}, operand, maker_of(thread, slot)});
    }
  }

  void before_step(const Start&) override {
    if (steps() == goal_) throw Halt();
  }

  void after_instruction(const Thread& thread, Flow flow, bool is_complete) override {
    if (flow == Flow::kDone) makers_.erase(thread.id);
    site_ = thread.site();  // which has its step by now
    std::vector<Datum> results;
    size_t count = 0;
    for (const auto& result : site_.op->results) {
      const auto slot = run().program.slots.find(result.get());
      if (!is_complete || !site_.op->regions.empty() || result->type.is_memref() ||
          slot == run().program.slots.end()) {
        continue;
      }
      maker_of(thread, slot->second) = {count_, count++};
      bytes_ += result->type.bytes() + result->type.count();
      if (keeps()) results.push_back({{thread.vector(slot->second), result->type}, result.get()});
    }
    close(std::move(results), count);
  }

  void after_flight(const trace::Flight&) override { close({}, 0); }

  void close(std::vector<Datum> outputs, size_t count) {
    for (auto& [view, footprint] : written_) {
      for (const Interval range : footprint.intervals())
        writers_[view.buffer->serial].assign(range, {count_, count});
      ++count;
      if (keeps())
        outputs.push_back({.value = trace::Snapshot(view), .memory = placement_of(footprint)});
    }
    written_.clear();
    if (count == 0) return;
    if (keeps()) {
      std::ranges::move(read_, std::back_inserter(operands_));
      ledger_.entries_.push_back(std::make_shared<const LedgerEntry>(LedgerEntry{
          site_.op, run().place(site_), via_, std::exchange(operands_, {}), std::move(outputs)}));
    }
    if (count_++ == last_) throw Halt();
    if ((unmarked_ += bytes_) < ledger_.room / kMarksInRoom) return;
    unmarked_ = 0;
    if (count_ > ledger_.marks_.back()) ledger_.marks_.push_back(count_);
  }

  void at_end(bool) override {
    if (look_) look_();
  }

  Ledger& ledger_;
  const int64_t first_, last_;
  int32_t goal_ = -1;
  std::function<void()> look_;
  int64_t count_ = 0, unmarked_ = 0;
  std::unordered_map<uint64_t, std::vector<Maker>> makers_;  // by thread and slot
  std::unordered_map<size_t, IntervalMap<Maker>> writers_;   // by buffer
  std::map<const Transfer*, std::vector<Datum>> carried_;

  // Of the instruction or landing that is under way.
  Site site_;
  Via via_ = Via::kThread;
  int64_t bytes_ = 0;
  std::vector<Datum> operands_, read_;
  std::vector<Written> written_;
};

Ledger::Ledger(const trace::Recording& recording, trace::Poll poll)
    : recording_(recording), table_(*recording.program), poll_(std::move(poll)), marks_{0} {}

std::vector<Datum> Ledger::outputs() {
  std::vector<Datum> outputs;
  Keeper keeper(*this, INT64_MAX, INT64_MAX);
  keeper.play_to(trace::Replay::kMaxSteps, [&] {
    for (const Device& device : keeper.run().devices) {
      for (const Allocation* output : recording_.program->outputs()) {
        const Buffer& buffer = *device.buffers[output->index];
        if (buffer.data) outputs.push_back(keeper.whole(buffer));
      }
    }
  });
  if (keeper.is_cut_short())
    throw Unsupported("the launch has too many steps to follow its values");
  return outputs;
}

std::optional<Datum> Ledger::contents(size_t buffer, int32_t step) {
  std::optional<Datum> contents;
  Keeper keeper(*this, INT64_MAX, INT64_MAX);
  keeper.play_to(step, [&] {
    const std::vector<const Buffer*>& buffers = keeper.buffers();
    if (buffer < buffers.size() && buffers[buffer] && buffers[buffer]->data)
      contents = keeper.whole(*buffers[buffer]);
  });
  return contents;
}

bool Ledger::has_at_hand(int64_t number) const {
  return number >= first_ && number - first_ < std::ssize(entries_);
}

std::shared_ptr<const LedgerEntry> Ledger::entry(int64_t number) {
  if (!has_at_hand(number)) {
    if (replays_++ >= kMostReplays) return nullptr;
    const auto before = std::ranges::upper_bound(marks_, number) - marks_.begin();
    entries_.clear();
    first_ = marks_[std::max<int64_t>(before - kMarksInRoom, 0)];
    Keeper(*this, first_, number).play(poll_);
  }
  return entries_.at(number - first_);
}

}  // namespace plsim::sim::debug
