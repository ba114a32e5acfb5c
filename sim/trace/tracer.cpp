#include "sim/trace/tracer.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "semantics/message.h"
#include "sim/trace/gate_log.h"
#include "sim/trace/picture_store.h"
#include "sim/trace/snapshot.h"
#include "sim/trace/words.h"

namespace plsim::sim::trace {
namespace {

namespace json = boost::json;
using semantics::message;

constexpr size_t kMaxEventsPerStep = 24;
constexpr size_t kMaxFoci = 16;
constexpr int64_t kReducedElementsShown = 6;

// The steps that findings are about.
std::vector<int32_t> foci_of(const Outline& outline) {
  std::vector<int32_t> foci;
  for (const Outline::Found& found : outline.findings) {
    for (const int32_t step : found.place_steps) {
      if (step != Outline::kNone) foci.push_back(step);
    }
  }
  return foci;
}

std::vector<bool> steps_to_keep(int64_t total, int64_t limit, const std::vector<int32_t>& foci) {
  std::vector<bool> kept(total, total <= limit);
  int64_t left = limit;
  const auto keep = [&](int64_t begin, int64_t end) {
    for (int64_t at = std::max<int64_t>(begin, 0); at < std::min(end, total) && left > 0; ++at) {
      left -= kept[at] ? 0 : 1;
      kept[at] = true;
    }
  };
  const int64_t margin = limit / kMaxFoci / 4;
  for (const int32_t focus : foci) keep(focus, focus + 1);
  for (size_t i = 0; i < std::min(foci.size(), kMaxFoci); ++i)
    keep(foci[i] - margin, foci[i] + margin);
  keep(total - left / 5, total);
  keep(0, total);
  return kept;
}

const char* verb_of(AccessKind kind) {
  return kind == AccessKind::kRead ? "read" : kind == AccessKind::kWrite ? "write" : "update";
}

json::array first_elements(const Snapshot& snapshot) {
  json::array texts;
  for (int64_t i = 0; i < std::min<int64_t>(std::ssize(snapshot.origins), kReducedElementsShown);
       ++i)
    texts.emplace_back(snapshot.text(i));
  return texts;
}

class Tracer final : public Replay {
 public:
  Tracer(const Outline& outline, Limits limits)
      : Replay(*outline.recording, outline.table),
        outline_(outline),
        foci_(foci_of(outline)),
        kept_(steps_to_keep(std::ssize(outline.steps), limits.steps, foci_)),
        draws_(limits.picture_bytes > 0),
        pictures_(limits.picture_bytes) {}

  void on_access(const Access& access) override {
    Replay::on_access(access);
    if (!is_kept() || !access.view.buffer->data) return;
    const bool is_multimem = access.via == Via::kMultimem;
    const std::string elements = elements_text(run(), access.footprint);
    const char* verb = verb_of(access.kind);
    add_access(access.has_transfer()
                   ? message("will {} {}", verb, elements)
                   : message("{}s {}{}", verb, elements, is_multimem ? " through multimem" : ""),
               access.kind, access.view, access.footprint);
    if (is_multimem && access.kind == AccessKind::kRead && draws_) {
      reduced_.push_back(json::object{{"device", run().devices[access.view.buffer->device].id},
                                      {"values", first_elements(Snapshot(access.view))}});
    }
  }

  void on_start(const Transfer& transfer) override {
    Replay::on_start(transfer);
    if (!is_kept()) return;
    const Flight& flight = flights().at(&transfer);
    flight_numbers_[&flight] = add_flight(flight);
    // Before the accesses that it has just announced, which are the last events.
    if (!add({{"kind", "start"}, {"text", message("starts a {}", carrier(flight))}})) return;
    const size_t first = events_.size() - 1 - flight.ends.size();
    std::rotate(events_.begin() + first, events_.end() - 1, events_.end());
    for (Sketch& sketch : sketches_) sketch.event += sketch.event >= first ? 1 : 0;
  }

  void on_fence(const Site&, Proxy proxy) override {
    if (!is_kept()) return;
    add({{"kind", "fence"}, {"text", fence_text(proxy)}});
  }

  void on_await(const Gate& gate, int64_t level) override {
    awaited_ = {&gate, level, is_kept() ? gates_.sources(gate, level) : std::vector<int32_t>()};
  }

  void on_change(const Gate& gate) override {
    const int64_t change = gates_.note(gate, step());
    if (!is_kept() || !gate.buffer || awaited_.gate == &gate || is_in_frame()) return;
    const std::string name = gate_name(gate);
    std::string text = message("adds {} to {}, which then holds {}",
                               amount_text(change, counts_bytes(gate)), name, gate.level);
    if (as_barrier(gate)) {
      text = message("{} {}", is_landing() ? "delivers its bytes to" : "arrives at", name);
      if (change > 0) text += message(", and completes phase {}", gate.level);
    }
    add({{"kind", "signal"}, {"text", text}});
  }

  json::object take() {
    return {{"steps", std::move(steps_)},
            {"flights", std::move(flights_)},
            {"buffers", std::move(pictures_.buffers)},
            {"texts", std::move(pictures_.texts)},
            {"without_marks", pictures_.without_marks},
            {"without_values", pictures_.without_values}};
  }

 private:
  struct Sketch {
    size_t event;
    Picture picture;
  };
  struct Awaited {
    const Gate* gate = nullptr;
    int64_t level = 0;
    std::vector<int32_t> sources;
  };

  bool is_kept() const { return step() >= 0 && kept_[step()]; }
  bool is_landing() const { return outline_.steps[step()].lands != Outline::kNone; }
  bool is_in_frame() const { return outline_.steps[step()].line == 0; }

  std::string gate_name(const Gate& gate) const {
    return message("`{}`{}", text_of(cell_of(gate)), on_device(run(), *gate.buffer));
  }

  bool add(json::object event) {
    const bool fits = events_.size() < kMaxEventsPerStep;
    if (fits) events_.push_back(std::move(event));
    dropped_events_ += fits ? 0 : 1;
    return fits;
  }

  void add_access(const std::string& text, AccessKind kind, const View& view, Footprint& touched) {
    if (!add({{"kind", verb_of(kind)}, {"text", text}}) || !draws_) return;
    unmasked_.resolve(view);
    sketches_.push_back({events_.size() - 1, Picture(touched, unmasked_)});
  }

  size_t add_flight(const Flight& flight) {
    flights_.push_back(json::object{{"start", flight.started},
                                    {"thread", outline_.steps[flight.started].thread},
                                    {"carrier", carrier(flight)},
                                    {"text", flight_text(run(), flight)}});
    return flights_.size() - 1;
  }

  // A picture shows memory as its op leaves it.
  void finish_pictures() {
    for (const Sketch& sketch : sketches_) {
      const bool precious = std::find(foci_.begin(), foci_.end(), step()) != foci_.end();
      events_[sketch.event].as_object()["picture"] = pictures_.add(run(), sketch.picture, precious);
    }
    sketches_.clear();
  }

  void close_step() {
    if (!is_kept()) return;
    finish_pictures();
    if (blocked_) add(*std::exchange(blocked_, std::nullopt));
    const Outline::Step& outlined = outline_.steps[step()];
    json::object json{{"number", step()},
                      {"thread", outlined.thread},
                      {"line", outlined.line},
                      {"grid", json::value_from(outline_.grid_indices[outlined.grid_index])},
                      {"events", std::exchange(events_, {})}};
    if (is_landing()) json["flight"] = landed_;
    if (dropped_events_ > 0) json["more"] = std::exchange(dropped_events_, 0);
    steps_.push_back(std::move(json));
  }

  void before_step(const Start& start) override {
    close_step();
    for (size_t i = 0; steps() == 0 && i < buffers().size(); ++i) {
      for (const Semaphore& semaphore : buffers()[i]->semaphores) gates_.note(semaphore, -1);
    }
    if (!start.flight) return;
    const auto known = flight_numbers_.extract(start.flight);
    if (!known && !kept_[steps()]) return;
    landed_ = known ? known.mapped() : add_flight(*start.flight);
    flights_[landed_].as_object()["end"] = steps();
    for (size_t i = 0; kept_[steps()] && i < start.flight->ends.size(); ++i) {
      const Flight::End& end = start.flight->ends[i];
      Footprint touched;
      touched.resolve(end.view);
      add_access(message("{}s {}", verb_of(end.kind), elements_text(run(), touched)), end.kind,
                 end.view, touched);
    }
  }

  void after_flight(const Flight&) override { finish_pictures(); }

  void after_instruction(const Thread& thread, Flow flow, bool) override {
    finish_pictures();
    if (!reduced_.empty()) add_reduction(thread);
    if (awaited_.gate) add_wait(thread, flow == Flow::kPause);
    awaited_ = {};
  }

  void add_reduction(const Thread& thread) {
    const ir::Operation& op = *thread.site().op;
    const Snapshot result(thread.vector(run().program.slots.at(op.results[0].get())),
                          op.result_type());
    events_.insert(
        events_.begin(),
        json::object{{"kind", "reduce"},
                     {"text", message("reduces the copies on {} devices", reduced_.size())},
                     {"combiner", op.at("kind").as_text()},
                     {"inputs", std::exchange(reduced_, {})},
                     {"result", first_elements(result)}});
  }

  std::string awaited_text(const ir::Operation& op) const {
    const Gate& gate = *awaited_.gate;
    if (op.code == ir::OpCode::tpu_barrier) return "the other subcores, at the barrier";
    if (!gate.buffer && op.code == ir::OpCode::tpu_wait_dma) return "its copies out of VMEM";
    if (!gate.buffer) {
      return op.code == ir::OpCode::plsim_wait_stores ? "its TMA stores"
             : op.code == ir::OpCode::plsim_enter_scope || op.code == ir::OpCode::plsim_warps
                 ? "the other threads of its block"
                 : "its wgmmas";
    }
    if (is_in_frame()) return message("a block of `{}`", gate.buffer->allocation.name);
    if (as_barrier(gate)) return message("phase {} of {}", awaited_.level, gate_name(gate));
    return message("{} on {}", amount_text(awaited_.level, counts_bytes(gate)), gate_name(gate));
  }

  void add_wait(const Thread& thread, bool pauses) {
    blocked_.reset();
    if (!is_kept()) return;
    const std::string what = awaited_text(*thread.site().op);
    if (!pauses) {
      add({{"kind", "wait"},
           {"text", "has waited for " + what},
           {"sources", json::value_from(awaited_.sources)}});
    } else {
      // It is added only if another actor moves before this thread goes on.
      blocked_ = {{"kind", "block"}, {"text", "begins to wait for " + what}};
    }
  }

  void at_end(bool) override { close_step(); }

  const Outline& outline_;
  const std::vector<int32_t> foci_;
  const std::vector<bool> kept_;
  const bool draws_;
  PictureStore pictures_;
  GateLog gates_;
  json::array steps_, flights_;
  std::unordered_map<const Flight*, size_t> flight_numbers_;
  Footprint unmasked_;
  // Of the current step.
  json::array events_, reduced_;
  std::vector<Sketch> sketches_;
  std::optional<json::object> blocked_;
  Awaited awaited_;
  size_t landed_ = 0;
  int64_t dropped_events_ = 0;
};

}  // namespace

std::string trace_json(const Outline& outline, Limits limits, const Poll& poll) {
  Tracer tracer(outline, limits);
  tracer.play(poll);
  return json::serialize(tracer.take());
}

}  // namespace plsim::sim::trace
