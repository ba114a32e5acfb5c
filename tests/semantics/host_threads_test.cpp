#include "semantics/host_threads.h"

#include <future>

#include "arrays.h"
#include "ir/errors.h"
#include "testing.h"
#include "thread_count.h"

namespace plsim::semantics::testing {
namespace {

TEST_CASE("every part runs once, also for two callers at a time") {
  const ThreadCount threads(4);
  const auto count_runs = [] {
    std::vector<int> runs(7);
    for (int round = 0; round < 500; ++round) in_parallel(7, [&](int part) { ++runs[part]; });
    return runs;
  };
  std::future<std::vector<int>> other = std::async(std::launch::async, count_runs);
  CHECK(count_runs() == std::vector<int>(7, 500));
  CHECK(other.get() == std::vector<int>(7, 500));
}

TEST_CASE("the jobs of a backlog run in order") {
  const ThreadCount threads(3);
  std::vector<int> expected;
  std::vector<std::vector<int>> seen(5);
  std::vector<Backlog> backlogs(seen.size());
  for (int job = 0; job < 300; ++job) {
    expected.push_back(job);
    for (size_t i = 0; i < seen.size(); ++i)
      backlogs[i].add([&, i, job] { seen[i].push_back(job); });
  }
  for (size_t i = 0; i < seen.size(); ++i) {
    backlogs[i].finish();
    CHECK(seen[i] == expected);
  }
}

TEST_CASE("what a part throws reaches the caller") {
  const ThreadCount threads(2);
  CHECK_THROWS_AS(in_parallel(4,
                              [](int part) {
                                if (part == 2) throw std::bad_alloc();
                              }),
                  std::bad_alloc);
  CHECK_THROWS_AS(set_host_threads(0), BadInput);
}

TEST_CASE("a product has the same bits on any number of threads") {
  using enum ir::ElementType;
  std::mt19937_64 random(16);
  for (auto [chip, unit, operand, accumulator] : {std::tuple{"v5e", MatrixUnit::kMxu, kF32, kF32},
                                                  {"v6e", MatrixUnit::kMxu, kI8, kI32},
                                                  {"h100", MatrixUnit::kWgmma, kBF16, kF32},
                                                  {"h100", MatrixUnit::kWgmma, kF16, kF16}}) {
    const MatmulSpec spec{unit, operand, operand, accumulator, 165, 70, 96};
    const auto make = [&](ir::ElementType type, size_t count) {
      return ir::is_float(type) ? Array::random(type, count, random)
                                : Array::random_bits(type, count, random);
    };
    const Array a = make(operand, spec.m * spec.k);
    const Array b = make(operand, spec.k * spec.n);
    const Array c = make(accumulator, spec.m * spec.n);
    const MatmulKernel kernel = matmul_kernel(chip_named(chip), spec);
    const auto product = [&](int count) {
      const ThreadCount threads(count);
      return multiply(kernel, a, b, c).bits();
    };
    const Bits expected = product(1);
    for (int count : {2, 3, 8}) CHECK(product(count) == expected);
  }
}

}  // namespace
}  // namespace plsim::semantics::testing
