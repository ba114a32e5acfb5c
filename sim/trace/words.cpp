#include "sim/trace/words.h"

#include "semantics/message.h"
#include "sim/memory/element_set.h"

namespace plsim::sim::trace {

std::string_view carrier(Via via) {
  switch (via) {
    case Via::kDma:
      return "DMA";
    case Via::kFetch:
      return "fetch";
    case Via::kWriteBack:
      return "write-back";
    case Via::kTma:
      return "TMA copy";
    case Via::kAsyncStore:
      return "store to the cluster";
    case Via::kTensorCore:
      return "wgmma";
    case Via::kTcgen05Mma:
      return "tcgen05 MMA";
    case Via::kTcgen05Copy:
      return "copy to TMEM";
    case Via::kCancelAnswer:
      return "answer";
    default:
      return "";
  }
}

// A commit is the only one that touches no memory.
std::string_view carrier(const Flight& flight) {
  return flight.ends.empty() ? "tcgen05 commit" : carrier(flight.ends[0].via);
}

std::string_view fence_text(Proxy proxy) {
  switch (proxy) {
    case Proxy::kAlias:
      return "shows what came before through multimem's addresses";
    case Proxy::kBeforeThreadSync:
      return "lets the next arrival hand on tensor memory";
    case Proxy::kAfterThreadSync:
      return "takes over the tensor memory that was handed on";
    default:
      return "shows what came before to TMA and wgmma";
  }
}

std::string on_device(const Run& run, const Buffer& buffer) {
  if (run.devices.size() == 1) return "";
  return semantics::message(" on device {}", run.devices[buffer.device].id);
}

std::string elements_text(const Run& run, Footprint& footprint) {
  const Buffer& buffer = *footprint.buffer;
  ElementSet elements(buffer);
  for (const Interval bytes : footprint.intervals()) elements.add(bytes);
  return (footprint.intervals().empty() ? "no element of " : "") +
         text_of(elements.summary(run.device_of(buffer)));
}

std::string flight_text(const Run& run, const Flight& flight) {
  std::string text(carrier(flight));
  Footprint footprint;
  for (const Flight::End& end : flight.ends) {
    footprint.resolve(end.view);
    text += end.kind != AccessKind::kRead ? " to "
            : &end == flight.ends.data()  ? " from "
                                          : " and ";
    text += elements_text(run, footprint);
  }
  return text;
}

std::string barrier_text(const Barrier& barrier) {
  return semantics::message("phase {} has {} of {} arrivals", barrier.level + 1, barrier.arrivals(),
                            barrier.expected_arrivals()) +
         (barrier.bytes_due() ? semantics::message(" and lacks {} bytes", barrier.bytes_due())
                              : "");
}

std::string type_text(const ir::Type& type) {
  std::string sizes;
  for (const int64_t size : type.shape) {
    sizes += (sizes.empty() ? "" : ", ") + (size == ir::kDynamic ? "?" : std::to_string(size));
  }
  const std::string_view element = type.element == ir::ElementType::kBarrier     ? "barrier"
                                   : type.element == ir::ElementType::kSemaphore ? "semaphore"
                                   : type.element == ir::ElementType::kDmaSemaphore
                                       ? "DMA semaphore"
                                       : ir::name(type.element);
  return sizes.empty() ? std::string(element) : semantics::message("{}[{}]", element, sizes);
}

}  // namespace plsim::sim::trace
