#include "semantics/host_threads.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "ir/errors.h"

namespace plsim::semantics {
namespace {

constexpr int kMaxThreads = 256;
constexpr int kMaxDefaultThreads = 16;
// So that jobs which wait hold little memory.
constexpr int kJobsPerThread = 8;
// Jobs last tens of microseconds, which is less than waking a thread takes.
constexpr auto kSpin = std::chrono::microseconds(300);

std::atomic<int> thread_count = 0;

}  // namespace

// An owner runs jobs too, so it never waits for a helper that has not begun one.
class Pool {
 public:
  static Pool& instance() {
    static Pool* pool = [] {
      // A forked process has none of the helpers, and one of them may hold the lock.
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;  // never destroyed, since its threads never end
    }();
    return *pool;
  }

  int jobs() const { return unfinished_; }

  void add(Backlog& backlog, std::function<void()> job) {
    Lock lock(mutex_);
    // A new thread inherits its maker's floating-point mode.
    for (; helpers_ < std::min(unfinished_ + 1, host_threads() - 1); ++helpers_) {
      std::thread(&Pool::help, this).detach();
    }
    backlog.jobs_.push_back(std::move(job));
    ++unfinished_;
    if (backlog.unfinished_++ == 0) offer(backlog);
    if (unfinished_ > kJobsPerThread * host_threads() && !ready_.empty()) run(lock, *ready_.back());
  }

  void wait_for(Backlog& backlog) {
    while (backlog.unfinished_ > 0) {
      if (has_ready_) {
        Lock lock(mutex_);
        const bool own = !backlog.is_running_ && !backlog.jobs_.empty();
        if (!ready_.empty()) run(lock, own ? backlog : *ready_.front());
      } else {
        std::this_thread::yield();
      }
    }
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void offer(Backlog& backlog) {
    ready_.push_back(&backlog);
    has_ready_ = true;
    offered_.notify_one();
  }

  void run(Lock& lock, Backlog& backlog) {
    std::erase(ready_, &backlog);
    has_ready_ = !ready_.empty();
    backlog.is_running_ = true;
    const std::function<void()>& job = backlog.jobs_.front();
    lock.unlock();
    try {
      job();
    } catch (...) {
      backlog.error_ = std::current_exception();
    }
    lock.lock();
    backlog.jobs_.pop_front();
    backlog.is_running_ = false;
    if (!backlog.jobs_.empty()) offer(backlog);
    --unfinished_;
    --backlog.unfinished_;  // last, since its owner may then destroy it
  }

  [[noreturn]] void help() {
    for (;;) {
      const auto until = std::chrono::steady_clock::now() + kSpin;
      while (!has_ready_ && std::chrono::steady_clock::now() < until) std::this_thread::yield();
      const bool gave_up = !has_ready_;
      Lock lock(mutex_);
      if (gave_up && ready_.empty()) offered_.wait(lock);
      while (!ready_.empty()) run(lock, *ready_.front());
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::deque<Backlog*> ready_;  // those that have a job, and none running
  std::atomic<bool> has_ready_ = false;
  std::atomic<int> unfinished_ = 0;
  int helpers_ = 0;
};

int host_threads() {
  if (thread_count == 0) {
    const char* asked = std::getenv("PLSIM_THREADS");
    const auto processors = static_cast<int>(std::thread::hardware_concurrency());
    set_host_threads(asked ? std::atoi(asked) : std::clamp(processors, 1, kMaxDefaultThreads));
  }
  return thread_count;
}

void set_host_threads(int count) {
  if (count < 1 || count > kMaxThreads) throw BadInput("PLSIM_THREADS must be from 1 to 256");
  thread_count = count;
}

int free_host_threads() { return std::max(1, host_threads() - Pool::instance().jobs()); }

void Backlog::add(std::function<void()> job) { Pool::instance().add(*this, std::move(job)); }

void Backlog::wait() { Pool::instance().wait_for(*this); }

void Backlog::finish() {
  wait();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void in_parallel(int count, const std::function<void(int)>& part) {
  std::vector<Backlog> others(count - 1);
  for (int index = 1; index < count; ++index) others[index - 1].add([&, index] { part(index); });
  part(0);
  for (Backlog& other : others) other.finish();
}

}  // namespace plsim::semantics
