#include "sim/debug/cursor.h"

#include <condition_variable>
#include <map>
#include <set>
#include <thread>

#include "sim/exec/deadlock.h"
#include "sim/trace/words.h"

namespace plsim::sim::debug {

// A replay on a host thread of its own, which serves as a coroutine: the caller looks at the run
// only while that thread is held in a hook.
class Cursor::Paused final : public trace::Replay {
 public:
  Paused(const trace::Outline& outline, std::span<const ir::SourceLine> expressions)
      : Replay(*outline.recording, outline.table),
        log(outline.program(), expressions),
        worker_([this] { work(); }) {}

  ~Paused() override {
    set_goal(kQuit);
    worker_.join();
  }

  void advance_to(int32_t step, const trace::Poll& poll) {
    set_goal(step);
    std::unique_lock lock(mutex_);
    while (
        !changed_.wait_for(lock, std::chrono::milliseconds(50), [&] { return held_at_ >= step; })) {
      poll();
    }
    if (failure_) std::rethrow_exception(failure_);
  }

  using Replay::buffers;
  using Replay::flights;
  using Replay::run;
  using Replay::steps;

  ExpressionLog log;

 private:
  static constexpr int32_t kQuit = -1;
  static constexpr int32_t kEnd = INT32_MAX;

  void work() {
    try {
      play([] {});
    } catch (...) {
      failure_ = std::current_exception();
      hold(kEnd);
    }
  }

  void set_goal(int32_t step) {
    const std::lock_guard lock(mutex_);
    goal_ = step;
    changed_.notify_all();
  }

  void hold(int32_t position) {
    std::unique_lock lock(mutex_);
    held_at_ = position;
    changed_.notify_all();
    changed_.wait(lock, [&] { return goal_ == kQuit || goal_ > position; });
  }

  void before_instruction(const Thread& thread, size_t position) override {
    log.before_instruction(thread, position);
  }
  void after_instruction(const Thread& thread, Flow flow, bool) override {
    if (flow == Flow::kDone) log.forget(thread);
  }
  void before_step(const Start&) override {
    if (steps() >= goal_) hold(steps());
    if (goal_ == kQuit) throw Halt();
  }
  void at_end(bool) override { hold(kEnd); }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int32_t> goal_ = 0;
  int32_t held_at_ = -1;
  std::exception_ptr failure_;
  std::thread worker_;
};

Cursor::Cursor(const trace::Outline& outline, trace::Poll poll,
               std::vector<ir::SourceLine> expressions)
    : outline_(outline), poll_(std::move(poll)), expressions_(std::move(expressions)) {}

Cursor::~Cursor() = default;

void Cursor::seek(int32_t step) {
  step = std::clamp<int32_t>(step, 0, std::ssize(outline_.steps));
  // If the wait is given up, the replay is dropped with it.
  std::unique_ptr<Paused> moving = std::move(paused_);
  if (moving && moving->steps() > step) moving.reset();
  if (!moving) moving = std::make_unique<Paused>(outline_, expressions_);
  moving->advance_to(step, poll_);
  paused_ = std::move(moving);
}

const Cursor::Paused& Cursor::paused() const {
  if (!paused_) throw BadInput("the cursor is at no step");
  return *paused_;
}

std::vector<std::pair<int32_t, std::string>> Cursor::live() const {
  std::unordered_map<uint64_t, std::string> waits;
  for (const Thread* thread : paused().run().actors.live_threads())
    waits[thread->id] = thread->can_pass() ? "" : text_of(wait_of(*thread));
  std::vector<std::pair<int32_t, std::string>> live;
  for (size_t i = 0; i < outline_.threads.size(); ++i) {
    if (const auto wait = waits.find(outline_.threads[i].id); wait != waits.end())
      live.emplace_back(i, wait->second);
  }
  return live;
}

std::vector<Cursor::Ref> Cursor::refs(int32_t thread) const {
  const trace::Outline::ThreadEntry& owner = outline_.threads.at(thread);
  const Program& program = outline_.program();
  std::set<const Buffer*> arguments;
  for (const Thread* live : paused().run().actors.live_threads()) {
    if (live->id != owner.id || live->agent.step < 0) continue;
    for (const auto& argument : program.kernel.regions[0].arguments) {
      if (argument->type.is_memref())
        arguments.insert(live->ref(program.slots.at(argument.get())).buffer);
    }
  }
  // The pipeline gives its blocks and its semaphores the name of their array.
  const auto array_behind = [&](const Allocation& allocation) {
    const auto array = std::ranges::find(program.arrays, allocation.name, &Allocation::name);
    const bool is_block =
        allocation.op == &program.kernel && allocation.owner == Allocation::Owner::kUnit;
    return is_block && array != program.arrays.end() ? *array : nullptr;
  };
  std::vector<Ref> refs;
  std::set<const Allocation*> pipelined;
  for (size_t serial = 0; serial < outline_.buffers.size(); ++serial) {
    const auto& [allocation, device, unit, created] = outline_.buffers[serial];
    const bool holds_data = ir::is_number(allocation->type.element);
    if (device != owner.agent.device ||
        (unit >= 0 &&
         unit != paused().run().engines[allocation->part]->holder(*allocation, owner.agent.unit)))
      continue;
    if (allocation->owner == Allocation::Owner::kThread && outline_.steps[created].thread != thread)
      continue;
    const Allocation* array = array_behind(*allocation);
    if (array && !holds_data) continue;
    const bool exists = serial < paused().buffers().size() && paused().buffers()[serial];
    refs.push_back({serial, allocation->name, trace::type_text(allocation->type),
                    space_name(program, *allocation), allocation->type.shape, holds_data, exists});
    if (!array) continue;
    const bool is_first = pipelined.insert(array).second;
    const bool is_current =
        arguments.empty() ? is_first : exists && arguments.contains(paused().buffers()[serial]);
    refs.back().role = is_current ? Ref::Role::kBlock : Ref::Role::kOtherBlock;
  }
  for (Ref& ref : refs) {
    if (pipelined.contains(outline_.buffers[ref.buffer].allocation)) ref.role = Ref::Role::kArray;
  }
  return refs;
}

std::optional<trace::Snapshot> Cursor::read(size_t buffer) const {
  const std::vector<const Buffer*>& buffers = paused().buffers();
  if (buffer >= buffers.size() || !buffers[buffer] || !buffers[buffer]->data) return std::nullopt;
  // A view can be written through, but a snapshot only reads.
  return trace::Snapshot(View(const_cast<Buffer&>(*buffers[buffer])));
}

const ExpressionLog::Latest* Cursor::latest(int32_t thread, size_t expression) const {
  return paused().log.find(outline_.threads.at(thread).id, expression);
}

ir::Shape Cursor::loops(int32_t thread) const {
  ir::Shape indices;
  for (const Thread* live : paused().run().actors.live_threads()) {
    if (live->id != outline_.threads.at(thread).id) continue;
    for (const ir::Operation* op = live->site().op->parent; op; op = op->parent) {
      if (op->code != ir::OpCode::scf_for) continue;
      const auto read = [&](const ir::Value* value) {
        const Slot& slot = outline_.program().slots.at(value);
        return load_integer(live->data(slot), slot.element);
      };
      const int64_t index = read(op->regions[0].arguments[0].get());
      indices.insert(indices.begin(), (index - read(op->operands[0])) / read(op->operands[2]));
    }
  }
  return indices;
}

std::vector<Cursor::GateState> Cursor::gates() const {
  // Each core or block has its own, under one name.
  std::map<std::pair<int, int>, std::string> units;
  if (std::ranges::any_of(outline_.threads, [](const auto& x) { return x.agent.unit > 0; })) {
    for (const auto& [id, agent, device, name, first, last] : outline_.threads)
      units[{agent.device, agent.unit}] = " of " + name.substr(0, name.find(", warp"));
  }
  std::vector<GateState> states;
  for (const Buffer* buffer : paused().buffers()) {
    if (!buffer) continue;
    const std::string& unit = units[{buffer->device, outline_.buffers.at(buffer->serial).unit}];
    const auto add = [&](const Gate& gate, std::string state, bool is_idle) {
      states.push_back({buffer->serial, gate.cell, paused().run().devices[buffer->device].id,
                        text_of(cell_of(gate)) + unit, std::move(state),
                        is_idle && gate.waiters.empty()});
    };
    for (const Semaphore& semaphore : buffer->semaphores) {
      add(semaphore,
          amount_text(semaphore.level, counts_bytes(semaphore)) +
              (semaphore.unawaited() ? ", and a DMA that is not yet awaited" : ""),
          semaphore.level == 0 && !semaphore.unawaited());
    }
    for (const Barrier& barrier : buffer->barriers) {
      add(barrier, trace::barrier_text(barrier), barrier.level == 0 && barrier.arrivals() == 0);
    }
  }
  return states;
}

std::vector<std::pair<int32_t, std::string>> Cursor::flights() const {
  std::vector<std::pair<int32_t, std::string>> flights;
  for (const auto& entry : paused().flights())
    flights.emplace_back(entry.second.started, trace::flight_text(paused().run(), entry.second));
  std::ranges::sort(flights);
  return flights;
}

}  // namespace plsim::sim::debug
