#include "sim/tpu/pipeline.h"

#include "sim/ops/semaphores.h"
#include "sim/tpu/engine.h"

namespace plsim::sim::tpu {
namespace {

using Slots = Binder::Slots;

int64_t step_number(const ir::Shape& grid, const ir::Shape& step) {
  int64_t number = 0;
  for (size_t d = 0; d < grid.size(); ++d) number = number * grid[d] + step[d];
  return number;
}

// Copies the defined elements of `from` that differ in `to`, and returns their bytes.
std::vector<Interval> take_over_changes(const Buffer& from, Buffer& to) {
  const int64_t width = ir::storage_bytes(from.allocation.type.element);
  std::vector<Interval> changes;
  int64_t at = 0;
  const auto compare_up_to = [&](int64_t end) {
    if (std::memcmp(from.data + at, to.data + at, end - at) == 0) return;
    for (; at < end; at += width) {
      if (std::memcmp(from.data + at, to.data + at, width) == 0) continue;
      if (changes.empty() || changes.back().end != at) changes.push_back({at, at});
      changes.back().end += width;
    }
  };
  from.undefined.for_each({0, from.size}, [&](Interval gap, Origin) {
    compare_up_to(gap.begin);
    at = gap.end;
  });
  compare_up_to(from.size);
  for (const Interval bytes : changes) {
    std::copy(from.data + bytes.begin, from.data + bytes.end, to.data + bytes.begin);
    to.undefined.erase(bytes);
  }
  return changes;
}

// One window on one core.
class Port {
 public:
  Port(Thread& thread, const Kernel& kernel, size_t index)
      : core_(static_cast<Core&>(thread)),
        kernel_(kernel),
        window_(kernel.windows[index]),
        state_(core_.windows[index]) {}

  void set_next_index(const Slots& indices) {
    state_.next_index.resize(indices.size());
    for (size_t d = 0; d < indices.size(); ++d)
      state_.next_index[d] = core_.integer(indices[d], "a block's index");
    if (changes()) check_bounds();
  }

  void prefetch() {
    if (!core_.has_next || !changes()) return;
    fetch(state_.next_index, core_.has_current ? other_slot() : state_.slot);
    if (core_.run.share) note_seam();
  }

  void open_output() {
    if (!state_.is_new) return;
    if (Share* share = core_.run.share) {
      uint64_t block = window_.array->index;
      for (const int64_t index : state_.index) block = mix(block, index);
      if (!share->all.claim(block, share->index)) throw Halt();
    }
    if (!window_.may_revisit && visits()) visits()->open(core_.site(), array(), state_.index);
    if (window_.is_fetched) return fetch(state_.index, state_.slot);
    buffer(state_.slot).forget(kNotFetched);
  }

  // While both stay on one block, an input holds what earlier steps wrote to its aliased output.
  void follow_alias() {
    Port output(core_, kernel_, *window_.aliased_output);
    if (state_.is_new || output.state_.is_new || state_.index != output.state_.index) return;
    for (const Interval bytes : take_over_changes(output.current_buffer(), current_buffer())) {
      if (visits()) visits()->change_through_alias(current_buffer(), bytes);
    }
  }

  void write_back() {
    if (core_.has_next && !changes()) return;
    const View from(buffer(state_.slot));
    const View to = block(state_.index);
    start(from, to, Via::kWriteBack, state_.slot, core_.digest(from, to));
  }

  Flow await_current() { return await(state_.slot); }
  Flow await_other() { return await(other_slot()); }

  void step_on() {
    state_.is_new = changes();
    if (state_.is_new && core_.has_current) state_.slot = other_slot();
    state_.index = state_.next_index;
  }

  Buffer& current_buffer() { return buffer(state_.slot); }

 private:
  BlockVisits* visits() const { return core_.engine().visits; }
  bool changes() const { return !core_.has_current || state_.index != state_.next_index; }
  size_t other_slot() const { return (state_.slot + 1) % window_.buffers.size(); }
  Buffer& own(Buffer*& known, const Allocation& allocation) {
    if (!known) known = &core_.run.buffers.at(allocation, core_.agent);
    return *known;
  }
  Buffer& array() { return own(state_.array, *window_.array); }
  Buffer& buffer(size_t slot) { return own(state_.buffers[slot], *window_.buffers[slot]); }

  int64_t first_element(const ir::Shape& index, size_t d) const {
    return window_.pad_low.empty() ? advance(0, index[d], window_.block[d])
                                   : advance(index[d], window_.pad_low[d], -1);
  }

  View block(const ir::Shape& index) {
    Range ranges[ir::kMaxRank];
    for (size_t d = 0; d < index.size(); ++d)
      ranges[d] = {first_element(index, d), window_.block[d]};
    View view(array());
    view.slice({ranges, index.size()}, nullptr);
    return view;
  }

  void note_seam() {
    const ir::Shape& index = state_.next_index;
    if (!state_.seam) {
      state_.seam = &core_.run.share->seams.emplace_back(
          Share::Seam{core_.agent.unit, &window_, 0, block(index), View(buffer(0)), index});
    }
    state_.seam->last_block = index;
  }

  // A block may hang over the array's edge, but must start inside it.
  void check_bounds() {
    const ir::Shape& index = state_.next_index;
    const ir::Shape& shape = window_.array->type.shape;
    for (size_t d = 0; d < shape.size(); ++d) {
      const int64_t end = advance(shape[d], window_.pad_high.empty() ? 0 : window_.pad_high[d], 1);
      if (index[d] >= 0 && (first_element(index, d) < end || shape[d] == 0)) continue;
      const Finding& finding = core_.run.findings.report({window_.array}, [&] {
        Agent agent = core_.agent;
        agent.step = step_number(core_.grid, core_.next);
        return BlockOutsideArray{
            window_.array->name,     index,    d,
            first_element(index, d), shape[d], core_.run.place({window_.index_map, agent})};
      });
      if (finding.is_error()) throw Halt();
    }
  }

  void fetch(const ir::Shape& index, size_t slot) {
    start(block(index), View(buffer(slot)), Via::kFetch, slot, 0);
  }

  void start(const View& from, const View& to, Via via, size_t slot, uint64_t digest) {
    Run& run = core_.run;
    const CompletionPtr done = new Completion;
    run.memory.announce(core_, from, AccessKind::kRead, via, Reach::kAnywhere, done);
    run.memory.announce(core_, to, AccessKind::kWrite, via, Reach::kAnywhere, done, digest);
    Semaphore& semaphore = own(state_.semaphores, *window_.semaphores).semaphores[slot];
    semaphore.expect({.amount = 1, .target = done});
    state_.in_flight[slot] = true;
    run.actors.start_transfer(core_, [from, to, &run, &semaphore] {
      run.memory.copy({}, from, to, Fill::kUndefined);
      ++semaphore.level;
      run.actors.changed(semaphore);
    });
  }

  Flow await(size_t slot) {
    if (!state_.in_flight[slot]) return Flow::kNext;
    const Flow flow = wait(core_, own(state_.semaphores, *window_.semaphores).semaphores[slot], 1);
    state_.in_flight[slot] = flow == Flow::kPause;
    return flow;
  }

  Core& core_;
  const Kernel& kernel_;
  const Window& window_;
  WindowState& state_;
};

class PipelineBinder {
 public:
  PipelineBinder(Binder& binder, const Kernel& kernel) : b_(binder), kernel_(kernel) {
    for (const auto& argument : body().arguments)
      arguments_.push_back(b_.temporary(argument->type));
  }

  int64_t bind(Scopes& scopes) {
    const auto emitted = [&] { return std::ssize(b_.program().code); };
    const Label top = b_.label();
    const Label mapped = b_.label();
    const Label stepped = b_.label();
    const Label done = b_.label();
    const auto is_input = [](const Window& w) { return !w.is_output; };
    const auto is_output = [](const Window& w) { return w.is_output; };
    const auto double_buffered = [](const Window& w) {
      return !w.is_output && w.buffers.size() == 2;
    };

    int64_t own_ops = -emitted();
    emit_fixed_parameters();
    b_.emit([done](Thread& t) { return core(t).has_next ? Flow::kNext : t.jump(done); });
    b_.place(top);
    b_.emit([mapped](Thread& t) { return core(t).has_next ? Flow::kNext : t.jump(mapped); });
    own_ops += emitted();
    emit_index_maps();
    own_ops -= emitted();
    b_.place(mapped);
    for_windows(double_buffered, &Port::prefetch);
    b_.emit([stepped](Thread& t) { return core(t).has_current ? Flow::kNext : t.jump(stepped); });

    own_ops += emitted();
    emit_step_parameters();
    for_windows(is_output, &Port::open_output);
    for_windows([](const Window& w) { return w.is_fetched; }, &Port::await_current);
    for_windows([](const Window& w) { return w.aliased_output.has_value(); }, &Port::follow_alias);
    scopes.within(b_, [&] { b_.region(body(), arguments_); });
    for_windows(is_output, &Port::write_back);
    for_windows(is_output, &Port::await_other);

    own_ops -= emitted();
    b_.place(stepped);
    for_windows([&](const Window& w) { return is_input(w) && !double_buffered(w); },
                &Port::prefetch);
    b_.emit([&kernel = kernel_, top](Thread& t) {
      for (size_t i = 0; core(t).has_next && i < kernel.windows.size(); ++i)
        Port(t, kernel, i).step_on();
      core(t).advance_grid();
      t.run.heartbeat();
      return core(t).has_current ? t.jump(top) : Flow::kNext;
    });
    for_windows(is_output, &Port::await_current);
    own_ops += emitted();
    b_.place(done);
    b_.emit([](Thread&) { return Flow::kDone; });
    return own_ops;
  }

 private:
  static Core& core(Thread& thread) { return static_cast<Core&>(thread); }
  const ir::Region& body() const { return b_.program().kernel.regions[0]; }
  Slots grid_slots() const {
    return {arguments_.begin(), arguments_.begin() + kernel_.grid.size()};
  }
  Slots parameter_slots() const {
    return {arguments_.begin() + kernel_.grid.size(), arguments_.end()};
  }

  template <class Wanted, class Action>
  void for_windows(Wanted wanted, Action action) {
    for (size_t i = 0; i < kernel_.windows.size(); ++i) {
      if (!wanted(kernel_.windows[i])) continue;
      b_.emit([&kernel = kernel_, i, action](Thread& t) { return (Port(t, kernel, i).*action)(); });
    }
  }

  void emit_fixed_parameters() {
    b_.emit([&kernel = kernel_, slots = parameter_slots()](Thread& t) {
      for (size_t i = 0; i < slots.size(); ++i) {
        const Allocation* allocation = kernel.parameters[i].allocation;
        if (allocation) t.ref(slots[i]) = View(t.run.buffers.at(*allocation, t.agent));
      }
    });
  }

  void emit_index_maps() {
    b_.emit([indices = grid_slots()](Thread& t) {
      for (size_t d = 0; d < indices.size(); ++d) t.set_integer(indices[d], core(t).next[d]);
    });
    const Slots arguments(arguments_.begin(),
                          arguments_.begin() + kernel_.grid.size() + kernel_.prefetched);
    for (size_t i = 0; i < kernel_.windows.size(); ++i) {
      b_.region(kernel_.windows[i].index_map->regions[0], arguments, [&](const Slots& indices) {
        b_.emit([&kernel = kernel_, i, indices](Thread& t) {
          Port(t, kernel, i).set_next_index(indices);
        });
      });
    }
  }

  void emit_step_parameters() {
    b_.emit([&kernel = kernel_, indices = grid_slots(), slots = parameter_slots()](Thread& t) {
      ++t.run.tally.counters.grid_steps;
      t.agent.step = step_number(core(t).grid, core(t).current);
      for (size_t d = 0; d < indices.size(); ++d) t.set_integer(indices[d], core(t).current[d]);
      for (size_t i = 0; i < slots.size(); ++i) {
        const Parameter& parameter = kernel.parameters[i];
        if (!parameter.allocation)
          t.ref(slots[i]) = View(Port(t, kernel, parameter.window).current_buffer());
      }
    });
  }

  Binder& b_;
  const Kernel& kernel_;
  Slots arguments_;
};

}  // namespace

int64_t bind_pipeline(Binder& binder, const Kernel& kernel, Scopes& scopes) {
  return PipelineBinder(binder, kernel).bind(scopes);
}

}  // namespace plsim::sim::tpu
