#pragma once

#include <cstddef>
#include <new>
#include <utility>

// A run makes and drops a few small objects for every access. Keeping their memory on a list of the
// host thread's own takes a fraction of the time of malloc.
namespace plsim::sim {

template <size_t kBytes>
class SpareBlocks {
 public:
  static void* take() {
    List& list = list_;
    if (!list.first) return ::operator new(kBytes);
    --list.count;
    return std::exchange(list.first, list.first->next);
  }

  static void give(void* memory) {
    List& list = list_;
    if (list.count >= kMostKept) return ::operator delete(memory);
    ++list.count;
    list.first = new (memory) Block{list.first};
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr size_t kMostKept = 0;  // so that a use after the end shows
#else
  static constexpr size_t kMostKept = 1024;
#endif

  struct Block {
    Block* next;
  };
  struct List {
    ~List() {
      while (first) ::operator delete(std::exchange(first, first->next));
      count = kMostKept;
    }

    Block* first = nullptr;
    size_t count = 0;
  };

  static inline thread_local List list_;
};

// For containers that allocate one node at a time.
template <class T>
struct Recycling {
  using value_type = T;

  Recycling() = default;
  template <class Other>
  explicit Recycling(const Recycling<Other>&) {}

  T* allocate(size_t) { return static_cast<T*>(SpareBlocks<sizeof(T)>::take()); }
  void deallocate(T* node, size_t) { SpareBlocks<sizeof(T)>::give(node); }
  bool operator==(const Recycling&) const = default;
};

}  // namespace plsim::sim
