#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace simak {

/// Resident threads for work that comes in bursts of microseconds. One thread at a time may call `run`.
class ThreadPool {
 public:
  /// `threads` counts the caller of `run`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `work(task, thread)` for each task, and rethrows an exception of theirs. Each thread starts on its own
  /// run of consecutive tasks, which keeps its memory reads sequential, and then helps the others.
  template <class Work>
  void run(int tasks, const Work& work) {
    if (tasks == 1 || size() == 1) {
      for (int task = 0; task < tasks; ++task) work(task, 0);
    } else if (tasks > 0) {
      share(tasks, &work,
            [](const void* erased, int task, int thread) { (*static_cast<const Work*>(erased))(task, thread); });
    }
  }

 private:
  using Call = void (*)(const void* work, int task, int thread);
  struct alignas(64) Share {
    std::atomic<int> next;
    int end;
  };

  void share(int tasks, const void* work, Call call);
  void drain(int thread);
  void serve(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::jthread> workers_;
  std::mutex error_mutex_;
  std::exception_ptr error_;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<std::uint32_t> round_ = 0;  // Odd while workers may join.
  const void* work_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<int> joined_ = 0;
};

}  // namespace simak
