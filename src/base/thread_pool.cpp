#include "base/thread_pool.h"

#include <system_error>
#include <utility>

#include "base/fail.h"

namespace simak {
namespace {

constexpr int kSpins = 2048;   // The gap between two ops.
constexpr int kYields = 2048;  // The gap between two steps; after that a worker sleeps.

void relax(int attempt) {
  if (attempt >= kSpins) {
    std::this_thread::yield();
    return;
  }
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::overloaded, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  workers_.clear();
}

// The caller waits for the workers that joined, never for all: one that the system has put aside holds nothing up.
void ThreadPool::share(int tasks, const void* work, Call call) {
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(static_cast<int>(std::int64_t{tasks} * thread / size()), std::memory_order_relaxed);
    shares_[thread].end = static_cast<int>(std::int64_t{tasks} * (thread + 1) / size());
  }
  work_ = work;
  call_ = call;
  ++round_;
  round_.notify_all();
  drain(0);
  ++round_;
  for (int attempt = 0; joined_ != 0; attempt += static_cast<int>(attempt < kSpins)) relax(attempt);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::drain(int thread) {
  try {
    for (int i = 0; i < size(); ++i) {
      Share& share = shares_[(thread + i) % size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) call_(work_, task, thread);
      }
    }
  } catch (...) {
    const std::scoped_lock lock(error_mutex_);
    error_ = std::current_exception();
  }
}

void ThreadPool::serve(int thread) {
  for (std::uint32_t seen = 0;;) {
    for (int attempt = 0; round_ == seen && attempt < kSpins + kYields; ++attempt) relax(attempt);
    round_.wait(seen);
    seen = round_;
    if (stopping_) return;
    if (seen % 2 == 0) continue;
    ++joined_;
    if (round_ == seen) drain(thread);
    --joined_;
  }
}

}  // namespace simak
