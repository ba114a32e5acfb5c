#include "sim/tpu/units.h"

namespace plsim::sim::tpu {
namespace {

std::optional<CoreKind> kind_named_in(std::string_view text) {
  if (text.ends_with("sc_scalar_subcore")) return CoreKind::kScalar;
  if (text.ends_with("sc_vector_subcore")) return CoreKind::kVector;
  if (text.ends_with("tc")) return CoreKind::kTensor;
  return std::nullopt;
}

}  // namespace

Unit Unit::numbered(const semantics::Chip& chip, int number) {
  if (!is_subcore(chip, number)) return {CoreKind::kTensor, number};
  const auto [core, place] = std::div(number - chip.cores, chip.sparse.subcores + 1);
  return place == 0 ? Unit{CoreKind::kScalar, core} : Unit{CoreKind::kVector, core, place - 1};
}

int Unit::number(const semantics::Chip& chip) const {
  if (kind == CoreKind::kTensor) return core;
  return chip.cores + core * (chip.sparse.subcores + 1) +
         (kind == CoreKind::kVector ? subcore + 1 : 0);
}

int unit_count(const semantics::Chip& chip) {
  return Unit{CoreKind::kScalar, chip.sparse.cores}.number(chip);
}

CoreKind kind_of(const ir::Operation& function) {
  const ir::Attribute* type = function.find("tpu.core_type");
  if (!type) return CoreKind::kTensor;
  const std::optional<CoreKind> kind = kind_named_in(type->as_text());
  if (!kind) refuse(function, "plsim has no model of this kind of core");
  return *kind;
}

std::optional<CoreKind> stated_home(const ir::Type& type) {
  const std::string_view space = type.space_attribute;
  return kind_named_in(space.substr(0, space.find('>')));
}

View seen_at(Run& run, View view, const Agent& peer) {
  const semantics::Chip& chip = run.program.chip;
  const Allocation* allocation = &view.buffer->allocation;
  if (allocation->counterpart && is_subcore(chip, peer.unit) != is_subcore(chip, view.buffer->unit))
    allocation = allocation->counterpart;
  view.buffer = &run.buffers.at(*allocation, peer);
  return view;
}

Channel& TpuThread::channel_to(const Agent& peer) {
  Channel& channel = channels_[{peer.device, peer.unit}];
  channel.id = mix(id, mix(peer.device, peer.unit));
  return channel;
}

}  // namespace plsim::sim::tpu
