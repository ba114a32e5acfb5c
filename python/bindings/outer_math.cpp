// The chip's matrix products and elementary functions, as XLA calls for the code around kernels.

#include <nanobind/nanobind.h>

#include <algorithm>

#include "ctrl_c.h"
#include "semantics/elementwise.h"
#include "semantics/host_threads.h"
#include "semantics/whole_product.h"
#include "sim/float_mode.h"
#include "xla/ffi/api/ffi.h"
#include "xla_handler.h"

namespace plsim::python {
namespace {

namespace ffi = xla::ffi;
namespace nb = nanobind;

ir::ElementType element_of(const ffi::AnyBuffer& buffer) {
  switch (buffer.element_type()) {
    case ffi::F32:
      return ir::ElementType::kF32;
    case ffi::BF16:
      return ir::ElementType::kBF16;
    case ffi::F16:
      return ir::ElementType::kF16;
    case ffi::F8E4M3FN:
      return ir::ElementType::kF8E4M3FN;
    case ffi::F8E5M2:
      return ir::ElementType::kF8E5M2;
    default:
      throw BadInput("an operand's type is not one of the chip's");
  }
}

// Calls work(is_cancelled). What was compiled inside a block may also run after it, with no
// machine.
template <class Work>
ffi::Error interruptibly(Work work) {
  const std::shared_ptr<sim::Machine> machine = current_machine();
  const std::function<bool()> is_cancelled = [&, before = ctrl_c_count()] {
    return ctrl_c_count() != before || (machine && machine->is_cancelled());
  };
  try {
    const sim::IeeeFloatMode float_mode;
    work(is_cancelled);
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
  if (!is_cancelled()) return ffi::Error::Success();
  if (!machine) return {ffi::ErrorCode::kCancelled, "the computation was interrupted"};
  // The block will fail. Failing here could leave other devices in XLA's collectives.
  machine->cancel();
  return ffi::Error::Success();
}

semantics::MatrixUnit unit_of(const semantics::Chip& chip) {
  using enum semantics::MatrixUnit;
  if (chip.is_tpu()) return kMxu;
  return chip.numerics.has_wgmma ? kWgmma : kMma;
}

// The operands are as WholeProduct takes them. A ragged product also has the sizes of its groups.
ffi::Error run_product(ffi::AnyBuffer lhs, ffi::AnyBuffer rhs, ffi::RemainingArgs sizes,
                       ffi::ResultBuffer<ffi::F32> result, std::string_view chip_name,
                       std::string_view precision) {
  return interruptibly([&](const std::function<bool()>& is_cancelled) {
    const semantics::Chip& chip = semantics::chip_named(chip_name);
    const semantics::WholeProduct product{chip,
                                          {.unit = unit_of(chip),
                                           .lhs = element_of(lhs),
                                           .rhs = element_of(rhs),
                                           .accumulator = ir::ElementType::kF32,
                                           .m = lhs.dimensions().end()[-2],
                                           .n = rhs.dimensions().back(),
                                           .k = lhs.dimensions().back(),
                                           .precision = semantics::precision_named(precision)},
                                          static_cast<const std::byte*>(lhs.untyped_data()),
                                          static_cast<const std::byte*>(rhs.untyped_data()),
                                          result->typed_data(),
                                          is_cancelled};
    if (sizes.empty()) return product.multiply_batches(lhs.dimensions()[0]);
    const auto groups = *sizes.get<ffi::BufferR1<ffi::S32>>(0);
    const std::span<const int32_t> counts(groups.typed_data(), groups.element_count());
    if (rhs.dimensions().size() == 3) return product.multiply_groups_of_rows(counts);
    product.multiply_groups_of_terms(counts);
  });
}

// `op` is the name of an op of one or two operands, which have the result's type.
ffi::Error run_function(ffi::RemainingArgs operands, ffi::Result<ffi::AnyBuffer> result,
                        std::string_view chip, std::string_view op) {
  return interruptibly([&](const std::function<bool()>& is_cancelled) {
    constexpr size_t kChunk = size_t{1} << 14;
    const ir::ElementType type = element_of(*result);
    const semantics::ElementwiseKernel kernel =
        semantics::arithmetic_kernel(semantics::chip_named(chip), ir::op_named(op), type);
    const auto first = *operands.get<ffi::AnyBuffer>(0);
    const auto last = *operands.get<ffi::AnyBuffer>(operands.size() - 1);
    const size_t count = result->element_count();
    const size_t workers = std::clamp<size_t>(count / kChunk, 1, semantics::free_host_threads());
    semantics::in_parallel(static_cast<int>(workers), [&](int worker) {
      for (size_t at = worker * kChunk; at < count && !is_cancelled(); at += workers * kChunk) {
        const auto chunk = [&](const ffi::AnyBuffer& array) {
          return static_cast<std::byte*>(array.untyped_data()) + at * ir::storage_bytes(type);
        };
        const void* const from[] = {chunk(first), chunk(last)};
        void* const to = chunk(*result);
        kernel(from, &to, std::min(kChunk, count - at));
      }
    });
  });
}

XLA_FFI_DEFINE_HANDLER(kProduct, run_product,
                       ffi::Ffi::Bind()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<ffi::AnyBuffer>()
                           .RemainingArgs()
                           .Ret<ffi::Buffer<ffi::F32>>()
                           .Attr<std::string_view>("chip")
                           .Attr<std::string_view>("precision"));

XLA_FFI_DEFINE_HANDLER(kFunction, run_function,
                       ffi::Ffi::Bind()
                           .RemainingArgs()
                           .Ret<ffi::AnyBuffer>()
                           .Attr<std::string_view>("chip")
                           .Attr<std::string_view>("op"));

}  // namespace

void bind_handlers(nb::module_& module) {
  module.def("xla_handlers", [] {
    nb::dict handlers;
    handlers["plsim_launch"] = nb::capsule(launch_handler());
    handlers["plsim_command"] = nb::capsule(command_handler());
    handlers["plsim_product"] = nb::capsule(reinterpret_cast<void*>(kProduct));
    handlers["plsim_function"] = nb::capsule(reinterpret_cast<void*>(kFunction));
    return handlers;
  });
}

}  // namespace plsim::python
