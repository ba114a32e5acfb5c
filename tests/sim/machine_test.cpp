// These matter most under ThreadSanitizer.

#include "sim/machine.h"

#include <future>

#include "sim/launch/compile.h"
#include "testing.h"

namespace plsim::sim {
namespace {

constexpr int kDevices = 4;

// Each device counts up to its input.
constexpr std::string_view kCounting = R"(
"builtin.module"() ({
  "func.func"() ({
  ^bb0(%in: memref<1xi32, #tpu.memory_space<smem>>, %out: memref<1xi32, #tpu.memory_space<smem>>):
    %at = "arith.constant"() {value = 0 : index} : () -> index
    %zero = "arith.constant"() {value = 0 : i32} : () -> i32
    %one = "arith.constant"() {value = 1 : i32} : () -> i32
    %end = "memref.load"(%in, %at) : (memref<1xi32, #tpu.memory_space<smem>>, index) -> i32
    %count = "scf.for"(%zero, %end, %one, %zero) ({
    ^bb0(%i: i32, %so_far: i32):
      %next = "arith.addi"(%so_far, %one) : (i32, i32) -> i32
      "scf.yield"(%next) : (i32) -> ()
    }) : (i32, i32, i32, i32) -> i32
    "memref.store"(%count, %out, %at) : (i32, memref<1xi32, #tpu.memory_space<smem>>, index) -> ()
    "func.return"() : () -> ()
  }) {sym_name = "count", plsim.devices = 4, plsim.inputs = [memref<1xi32>],
      plsim.outputs = [memref<1xi32>]} : () -> ()
}) : () -> ()
)";

struct Devices {
  // Gives -1 if the launch fails.
  std::future<int32_t> launch(int device, int meeting, int32_t end) {
    return std::async(std::launch::async, [=, this] {
      int32_t count = 0;
      const Call call{device,
                      {std::as_bytes(std::span(&end, 1))},
                      {std::as_writable_bytes(std::span(&count, 1))}};
      return machine.join(*program, "", meeting, call) ? count : -1;
    });
  }

  Machine machine{semantics::chip_named("v5e"), {.max_steps = INT64_MAX}};
  std::shared_ptr<const Program> program = compile(machine.chip(), kCounting);
};

TEST_CASE_METHOD(Devices, "devices meet for several launches at once, in any order") {
  constexpr int kMeetings = 8;
  std::vector<std::future<int32_t>> counts(kDevices * kMeetings);
  for (int i = 0; i < std::ssize(counts); ++i) counts[i] = launch(i / kMeetings, i % kMeetings, i);
  while (machine.activity().launches_ended < kMeetings) std::this_thread::yield();
  for (int i = 0; i < std::ssize(counts); ++i) CHECK(counts[i].get() == i);
  machine.log.settle();
  CHECK(machine.log.size() == kMeetings);
}

TEST_CASE_METHOD(Devices, "cancelling ends a running launch, and frees a device that waits") {
  std::vector<std::future<int32_t>> counts(kDevices + 1);
  for (int i = 0; i <= kDevices; ++i) counts[i] = launch(i % kDevices, i / kDevices, INT32_MAX);
  while (machine.activity().ops == 0) std::this_thread::yield();
  machine.cancel();
  for (std::future<int32_t>& count : counts) CHECK(count.get() == -1);
}

}  // namespace
}  // namespace plsim::sim
