#pragma once

#include <memory>
#include <optional>

#include "sim/debug/expression_log.h"
#include "sim/trace/outline.h"
#include "sim/trace/snapshot.h"

namespace plsim::sim::debug {

// The state of a recorded launch just before one of its steps, or at its end.
class Cursor {
 public:
  struct Ref {
    size_t buffer;  // its serial
    std::string name, type;
    std::string_view space;
    ir::Shape shape;
    bool holds_data;
    bool exists;
    // Of a pipelined ref, the name means the block that the thread works on.
    enum class Role : uint8_t { kPlain, kBlock, kOtherBlock, kArray } role = Role::kPlain;
  };

  struct GateState {
    size_t buffer;
    int64_t cell;
    int device;
    std::string name, state;
    bool is_idle;
  };

  // It notes the values of `expressions` as it goes.
  Cursor(const trace::Outline& outline, trace::Poll poll,
         std::vector<ir::SourceLine> expressions = {});
  ~Cursor();

  // Going back starts the launch again.
  void seek(int32_t step);

  // The threads that have started and not ended, each with what it waits for if it cannot move.
  std::vector<std::pair<int32_t, std::string>> live() const;
  // The buffers that `thread` can name, whether or not they exist at this step.
  std::vector<Ref> refs(int32_t thread) const;
  // Empty if the buffer does not exist at this step.
  std::optional<trace::Snapshot> read(size_t buffer) const;
  // Null if the thread has not come to it.
  const ExpressionLog::Latest* latest(int32_t thread, size_t expression) const;
  // For each loop that the thread is in, outermost first: how many iterations came before.
  ir::Shape loops(int32_t thread) const;
  std::vector<GateState> gates() const;
  // Each with the step that started it, oldest first.
  std::vector<std::pair<int32_t, std::string>> flights() const;

 private:
  class Paused;

  const Paused& paused() const;

  const trace::Outline& outline_;
  trace::Poll poll_;
  std::vector<ir::SourceLine> expressions_;
  std::unique_ptr<Paused> paused_;
};

}  // namespace plsim::sim::debug
