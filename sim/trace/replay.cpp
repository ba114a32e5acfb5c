#include "sim/trace/replay.h"

#include "sim/checks/checkers.h"
#include "sim/float_mode.h"
#include "sim/launch/arrays.h"

namespace plsim::sim::trace {
namespace {

constexpr int32_t kStepsPerPoll = 64;

}  // namespace

void Replay::play(const Poll& poll) {
  const IeeeFloatMode float_mode;
  const Program& program = *recording_.program;
  std::vector<Instruction> code;
  code.reserve(program.code.size());
  for (size_t i = 0; i < program.code.size(); ++i) {
    code.push_back({[this, i](Thread& thread) { return execute(thread, i); }, program.code[i].op});
  }
  std::vector<std::vector<std::byte>> outputs;
  std::vector<DeviceState> states = recording_.states;
  const std::unique_ptr<Scheduler> scheduler = recording_.schedule.make_scheduler();
  Findings findings(program.name, recording_.options.warn);
  Run run(program, recording_.options, *scheduler, findings);
  run.follow(*this, code.data());
  run_ = &run;
  poll_ = &poll;
  for (size_t i = 0; i < states.size(); ++i) {
    const Recording::Inputs& inputs = recording_.inputs[i];
    Call call{inputs.device, {inputs.arrays.begin(), inputs.arrays.end()}, {}, inputs.is_packed};
    for (const ir::Type& type : program.signature.outputs)
      call.outputs.emplace_back(outputs.emplace_back(passed_bytes(type)));
    attach_device(run, call, states[i], InPlace::kAllOutputs);
  }
  for (const Buffer* buffer : buffers_) buffer->load_all();  // any part may be looked at
  attach_checkers(run);
  prepare();
  try {
    run.execute();
  } catch (const Halt&) {
    // A finding, a hook or the limit on steps has ended it.
  } catch (const Unsupported&) {
    // The first run ended here too, and its record says why.
  }
  at_end(mid_step_);
}

void Replay::begin(const Start& start) {
  if (steps_ == kMaxSteps) throw Halt();
  if (steps_ % kStepsPerPoll == 0) (*poll_)();
  before_step(start);
  ++steps_;
}

Flow Replay::execute(Thread& thread, size_t position) {
  before_instruction(thread, position);
  const LineTable::Entry entry = table_.entries[position];
  Progress& progress = progress_[thread.id];
  if (!progress.paused) {
    progress.line_is_over |= entry.repeats || thread.agent.step != progress.grid_step ||
                             (position <= progress.position && progress.line != 0);
  }
  const bool is_new_line =
      entry.line != LineTable::kSameLine && (entry.line != progress.line || progress.line_is_over);
  if (is_new_line) progress = {entry.line, thread.agent.step, false};
  if (is_new_line || moving_ != &progress) {
    begin({.thread = &thread, .line = progress.line, .resumes = !is_new_line});
    moving_ = &progress;
  }
  thread.agent.trace_step = step();
  const std::vector<Instruction>& code = recording_.program->code;
  mid_step_ = true;
  const Flow flow = code[position].step(thread);
  progress.position = position;
  progress.paused = flow == Flow::kPause;
  after_instruction(thread, flow,
                    flow == Flow::kNext && code[position + 1].op != code[position].op);
  mid_step_ = false;
  return flow;
}

void Replay::on_access(const Access& access) {
  if (access.has_transfer()) announced_.push_back({access.view, access.kind, access.via});
}

void Replay::on_scope(const ScopeChange& change) {
  if (change.boundary == Boundary::kCreation) buffers_.push_back(&change.buffer);
  if (change.boundary == Boundary::kDestruction) buffers_[change.buffer.serial] = nullptr;
}

void Replay::on_start(const Transfer& transfer) {
  flights_[&transfer] = {step(), std::exchange(announced_, {})};
}

void Replay::before_landing(const Transfer& transfer) {
  begin({.flight = &flights_.at(&transfer)});
  moving_ = nullptr;
  mid_step_ = true;
}

void Replay::on_completion(const Transfer& transfer) {
  after_flight(flights_.at(&transfer));
  flights_.erase(&transfer);
  mid_step_ = false;
}

}  // namespace plsim::sim::trace
