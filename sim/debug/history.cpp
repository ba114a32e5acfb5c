#include "sim/debug/history.h"

#include "semantics/message.h"
#include "sim/debug/lineage.h"
#include "sim/float_mode.h"
#include "sim/launch/op_counter.h"
#include "sim/launch/profile.h"
#include "sim/trace/words.h"

namespace plsim::sim::debug {
namespace {

class WriteLog final : public trace::Replay {
 public:
  WriteLog(const trace::Outline& outline, size_t buffer, std::vector<int64_t> cells)
      : Replay(*outline.recording, outline.table), serial_(buffer), cells_(std::move(cells)) {}

  void on_access(const Access& access) override {
    Replay::on_access(access);
    if (!access.has_transfer()) note(access.footprint, access.kind, access.via);
  }

  void on_change(const Gate& gate) override {
    if (!gate.buffer || gate.buffer->serial != serial_ || gate.cell != cell_) return;
    const auto& barriers = gate.buffer->barriers;
    if (!barriers.empty() && writes.empty())
      level_ =
          semantics::message("(phase 1 has 0 of {} arrivals)", barriers[cell_].expected_arrivals());
    const std::string level = barriers.empty() ? std::to_string(gate.level)
                                               : "(" + trace::barrier_text(barriers[cell_]) + ")";
    writes.push_back({step(), landing_, std::exchange(level_, level), level, cell_});
  }

  std::vector<Write> writes;

 private:
  void before_step(const Start& start) override {
    if (steps() == 0 && serial_ < buffers().size() && !buffers()[serial_]->semaphores.empty())
      level_ = std::to_string(buffers()[serial_]->semaphores[cell_].level);
    landing_ = start.flight ? trace::carrier(*start.flight) : "";
    if (!start.flight) return;
    for (const trace::Flight::End& end : start.flight->ends) {
      if (end.view.buffer->serial != serial_) continue;
      Footprint footprint;
      footprint.resolve(end.view);
      note(footprint, end.kind, end.via);
    }
  }

  void note(Footprint& footprint, AccessKind kind, Via via) {
    if (footprint.buffer->serial != serial_ || !footprint.buffer->data || kind == AccessKind::kRead)
      return;
    const int width = ir::storage_bytes(footprint.buffer->allocation.type.element);
    int64_t count = 0;
    for (const Interval part : footprint.intervals()) {
      const auto first = std::ranges::lower_bound(cells_, part.begin / width);
      const auto end = std::lower_bound(first, cells_.end(), (part.end + width - 1) / width);
      if (count == 0 && first != end) cell_ = *first;
      count += end - first;
    }
    if (count > 0) pending_ = {0, trace::carrier(via), text(), "", cell_, count};
  }

  void after_instruction(const Thread&, Flow, bool) override { finish(); }
  void after_flight(const trace::Flight&) override { finish(); }

  void finish() {
    if (!pending_) return;
    pending_->step = step();
    pending_->after = text();
    writes.push_back(std::move(*pending_));
    pending_.reset();
  }

  Interval bytes() const {
    const int width = ir::storage_bytes(buffers()[serial_]->allocation.type.element);
    return {cell_ * width, (cell_ + 1) * width};
  }

  std::string text() const {
    const Buffer& buffer = *buffers()[serial_];
    bool is_defined = true;
    buffer.undefined.for_each(bytes(), [&](Interval, Origin) { is_defined = false; });
    return is_defined
               ? trace::number_text(buffer.data + bytes().begin, buffer.allocation.type.element)
               : "?";
  }

  const size_t serial_;
  const std::vector<int64_t> cells_;  // in order
  int64_t cell_ = cells_[0];
  std::optional<Write> pending_;
  std::string_view landing_;
  std::string level_ = "0";
};

class ValueLog final : public trace::Replay {
 public:
  ValueLog(const trace::Outline& outline, int32_t first)
      : Replay(*outline.recording, outline.table),
        first_(first),
        thread_(outline.threads[outline.steps.at(first).thread].id) {}

  std::vector<Computed> values;

 private:
  void before_step(const Start& start) override {
    if (steps() > first_ && start.thread && start.thread->id == thread_ && !start.resumes)
      throw Halt();
  }

  void after_instruction(const Thread& thread, Flow, bool is_complete) override {
    const ir::Operation& op = *thread.site().op;
    if (!is_complete || step() < first_ || thread.id != thread_ || !op.regions.empty() ||
        op.code == ir::OpCode::arith_constant) {
      return;
    }
    const std::vector<ir::SourceLine>& frames = op.location.frames;
    const auto source = frames.empty() ? std::nullopt : std::optional(frames[0]);
    for (const auto& result : op.results) {
      const auto slot = run().program.slots.find(result.get());
      if (result->type.is_memref() || result->type.element == ir::ElementType::kIndex ||
          slot == run().program.slots.end()) {
        continue;
      }
      // An expression such as `a % b` becomes several ops, of which the last gives its value.
      if (source && !values.empty() && values.back().source == source && !follows_load_)
        values.pop_back();
      values.push_back({op.name,
                        trace::type_text(result->type),
                        source,
                        {thread.vector(slot->second), result->type}});
      follows_load_ = std::ranges::any_of(
          op.operands, [](const ir::Value* operand) { return operand->type.is_memref(); });
    }
  }

  bool follows_load_ = false;
  const int32_t first_;
  const uint64_t thread_;
};

class Counting final : public trace::Replay {
 public:
  using Replay::Replay;

  Profile profile;

 private:
  void prepare() override { count_ops(run()); }
  void at_end(bool) override { profile.add(run().program, run().tally.by_op); }
};

void check_cell(const trace::Outline& outline, size_t buffer, int64_t cell) {
  if (cell < 0 || cell >= outline.buffers.at(buffer).allocation->type.count())
    throw BadInput("the buffer has no such element");
}

}  // namespace

std::vector<Write> writes_to(const trace::Outline& outline, size_t buffer,
                             std::vector<int64_t> cells, const trace::Poll& poll) {
  if (cells.empty()) return {};
  std::ranges::sort(cells);
  for (const int64_t cell : {cells.front(), cells.back()}) check_cell(outline, buffer, cell);
  WriteLog log(outline, buffer, std::move(cells));
  log.play(poll);
  return std::move(log.writes);
}

Lineage why(const trace::Outline& outline, size_t buffer, int64_t cell, int32_t step,
            const trace::Poll& poll) {
  check_cell(outline, buffer, cell);
  const IeeeFloatMode float_mode;
  Ledger ledger(*outline.recording, poll);
  const std::optional<Datum> contents = ledger.contents(buffer, step);
  if (!contents) throw BadInput("the buffer holds no data at this step");
  return lineage_of(ledger, {&*contents, cell});
}

std::string counts_json(const trace::Outline& outline, const trace::Poll& poll) {
  Counting counting(*outline.recording, outline.table);
  counting.play(poll);
  return counting.profile.to_json();
}

std::vector<Computed> values_at(const trace::Outline& outline, int32_t step,
                                const trace::Poll& poll) {
  ValueLog log(outline, step);
  log.play(poll);
  return std::move(log.values);
}

}  // namespace plsim::sim::debug
