#include "sim/sparsecore/indices.h"

#include <cstring>
#include <numeric>

#include "sim/exec/undefined_values.h"
#include "sim/sparsecore/ops.h"

namespace plsim::sim::sparsecore {

void require_defined(const Thread& t, const Vector& value, const Positions& positions,
                     std::string_view decides) {
  if (!*value.tainted) return;
  const auto is_undefined = [&](int64_t at) { return value.origins[at] != kDefined; };
  if (const auto found = std::ranges::find_if(positions, is_undefined); found != positions.end())
    report_undefined_decision(t.run, t.site(), value.origins[*found], decides);
}

Positions active_lanes(const Thread& t, const std::optional<Slot>& mask, int64_t count) {
  Positions lanes(count);
  std::iota(lanes.begin(), lanes.end(), 0);
  if (!mask) return lanes;
  require_defined(t, t.vector(*mask), lanes, "which lanes are active");
  std::erase_if(lanes,
                [flags = t.data(*mask)](int64_t lane) { return flags[lane] == std::byte{0}; });
  return lanes;
}

void report_index(const Thread& t, const View& view, size_t axis, int64_t lane, int64_t index,
                  int64_t size, IndexUse use) {
  if (use.is_skipped && !t.run.options.strict) return note_inference(t);
  const Allocation& allocation = view.buffer->allocation;
  const Finding& finding = t.run.findings.report({t.site().op, &allocation}, [&] {
    return IndexOutsideRef{allocation.name, use.kind, use.is_of_dma, use.is_skipped,       lane,
                           index,           axis,     size,          t.run.place(t.site())};
  });
  if (finding.is_error()) throw Halt();
}

std::vector<Positions> rounds_of(const Positions& indices) {
  Positions sorted(indices.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::sort(sorted, {}, [&](int64_t at) { return std::pair(indices[at], at); });
  std::vector<Positions> rounds(1);
  rounds[0].reserve(sorted.size());
  for (size_t i = 0, round = 0; i < sorted.size(); ++i) {
    round = i > 0 && indices[sorted[i]] == indices[sorted[i - 1]] ? round + 1 : 0;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].push_back(sorted[i]);
  }
  return rounds;
}

void add_rows(Run& run, const Site& site, const Vector& rows, const View& target,
              const semantics::AtomicKernel& add) {
  if (rows.count == 0) return;
  const std::vector<Positions> rounds =
      target.taken ? rounds_of(*target.taken) : std::vector<Positions>();
  if (rounds.size() < 2) return run.memory.combine(site, rows, target, add);
  const int64_t length = rows.count / target.axes[0].size;
  Scratch scratch;
  for (const Positions& round : rounds) {
    const Vector part = scratch.reserve(std::ssize(round) * length, target.element);
    Positions indices;
    for (const int64_t row : round) {
      copy_elements(rows, row * length, part, std::ssize(indices) * length,
                    ir::storage_bytes(target.element), length);
      indices.push_back((*target.taken)[row]);
    }
    View some = target;
    some.axes[0].size = std::ssize(indices);
    some.taken = std::make_shared<const Positions>(std::move(indices));
    run.memory.combine(site, part, some, add);
  }
}

void copy_elements(const Vector& from, int64_t from_index, const Vector& to, int64_t to_index,
                   int width, int64_t count) {
  std::memcpy(to.data + to_index * width, from.data + from_index * width, count * width);
  if (*from.tainted) {
    std::copy_n(from.origins + from_index, count, to.taint() + to_index);
  } else if (*to.tainted) {
    std::fill_n(to.origins + to_index, count, kDefined);
  }
}

}  // namespace plsim::sim::sparsecore
