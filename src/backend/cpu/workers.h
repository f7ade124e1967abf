#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backend/cpu/kernels.h"
#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace simak::cpu {

/// What every op's driver works with.
struct Workers {
  Workers(const Kernels& table, int threads) : kernels(table), pool(threads), own(threads) {}

  /// Calls `work(item, thread)` for each item. They go in runs that are worth a hand-over between threads, given that
  /// one item touches about `values` values.
  template <class Work>
  void for_each(int items, std::int64_t values, const Work& work) {
    constexpr std::int64_t kValuesPerTask = 2048;
    const int run = static_cast<int>(std::max<std::int64_t>(1, kValuesPerTask / std::max<std::int64_t>(1, values)));
    pool.run(ceil_div(items, run), [&](int task, int thread) {
      for (int item = task * run; item < std::min(items, (task + 1) * run); ++item) work(item, thread);
    });
  }

  const Kernels& kernels;
  ThreadPool pool;
  std::vector<Scratch> own;  ///< One for each thread.
  Scratch shared;
};

}  // namespace simak::cpu
