#include "sim/debug/non_finite.h"

#include <cmath>

#include "semantics/formats.h"
#include "sim/debug/lineage.h"
#include "sim/float_mode.h"

namespace plsim::sim::debug {
namespace {

struct Cancelled {};

bool is_sought(Sought sought, double value) {
  return std::isnan(value) ? sought.nans : sought.infinities && std::isinf(value);
}

// Without their signs, the bits of NaNs and infinities lie above those of all numbers.
template <class Word>
uint64_t largest_magnitude(std::span<const std::byte> array, uint64_t sign) {
  const auto* words = reinterpret_cast<const Word*>(array.data());
  Word largest = 0;
  for (size_t i = 0; i < array.size() / sizeof(Word); ++i)
    largest = std::max<Word>(largest, words[i] & ~sign);
  return largest;
}

bool may_hold(Sought sought, ir::ElementType type, std::span<const std::byte> array) {
  if (!ir::is_float(type) || ir::bit_width(type) < 8) return false;
  const semantics::FloatFormat& format = semantics::float_format(type);
  if (!format.has_negative_zero()) return std::ranges::count(array, std::byte(format.nan)) > 0;
  const int bytes = ir::storage_bytes(type);
  const uint64_t largest = bytes == 1   ? largest_magnitude<uint8_t>(array, format.sign)
                           : bytes == 2 ? largest_magnitude<uint16_t>(array, format.sign)
                           : bytes == 4 ? largest_magnitude<uint32_t>(array, format.sign)
                                        : largest_magnitude<uint64_t>(array, format.sign);
  return largest > format.largest &&
         (sought.infinities || std::isnan(semantics::decode(type, largest)));
}

// What is undefined has a finding of its own, and what the launch has not written is not its fault.
std::optional<NonFiniteOutput> first_in(Sought sought, Ledger& ledger, const Datum& output) {
  if (!ir::is_float(output.value.element) || !output.memory) return std::nullopt;
  std::optional<Term> first;
  int64_t count = 0;
  const int width = ir::storage_bytes(output.value.element);
  for (const auto& [bytes, maker] : output.memory->writers) {
    for (Term term{&output, bytes.begin / width}; term.element < bytes.end / width;
         ++term.element) {
      if (term.is_defined() && is_sought(sought, term.number()) && count++ == 0) first = term;
    }
  }
  if (!first) return std::nullopt;
  return NonFiniteOutput{output.memory->allocation->name, count, lineage_of(ledger, *first)};
}

}  // namespace

void seek_non_finite(Sought sought, std::span<const Call> calls, trace::Recording& recording,
                     const Control& control, LaunchRecord& record) {
  const IeeeFloatMode float_mode;
  const Program& program = *recording.program;
  bool is_suspect = false;
  for (const Call& call : calls) {
    for (size_t i = 0; i < call.outputs.size(); ++i)
      is_suspect |= may_hold(sought, program.signature.outputs[i].element, call.outputs[i]);
  }
  if (!is_suspect) return;
  recording.schedule = trace::first_schedule(recording.options, record);
  Ledger ledger(recording, [&] {
    if (control.cancelled) throw Cancelled();
  });
  try {
    for (const Datum& output : ledger.outputs()) {
      if (const std::optional<NonFiniteOutput> facts = first_in(sought, ledger, output))
        return record.findings.push_back(
            Findings(program.name, recording.options.warn).judge(*facts));
    }
  } catch (const Cancelled&) {
    // The machine says so in the record.
  }
}

}  // namespace plsim::sim::debug
