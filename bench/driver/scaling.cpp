// What many threads could gain, found on one. The linker sends the thread pool's hand-overs here, where a recording
// runs their pieces in turn and times each.

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/thread_pool.h"
#include "driver.h"

namespace simak::bench {
namespace {

using Call = void (*)(const void* work, int task, int thread);

/// In seconds.
struct Recording {
  double shared = 0;    // In ops of several pieces.
  double narrow = 0;    // The part of that in ops with fewer pieces than threads.
  double parallel = 0;  // What the shared time would shrink to.
  double overhead = 0;  // Of the recording itself.
};
std::optional<Recording> recording;

}  // namespace

void pool_share(ThreadPool& pool, int tasks, const void* work, Call call) asm("__real_" SIMAK_POOL_SHARE);
void share(ThreadPool& pool, int tasks, const void* work, Call call) asm("__wrap_" SIMAK_POOL_SHARE);

void share(ThreadPool& pool, int tasks, const void* work, Call call) {
  if (!recording) return pool_share(pool, tasks, work, call);
  std::vector<double> busy(pool.size());
  const double seconds = seconds_for([&] {
    for (int task = 0; task < tasks; ++task) {
      double& idlest = task < pool.size() ? busy[task] : *std::ranges::min_element(busy);
      idlest += seconds_for([&] { call(work, task, 0); });
    }
  });
  const double working = std::reduce(busy.begin(), busy.end());
  recording->overhead += seconds - working;
  recording->shared += working;
  if (tasks < pool.size()) recording->narrow += working;
  recording->parallel += std::ranges::max(busy);
}

Json record_scaling(const std::function<void()>& work) {
  recording.emplace();
  const double seconds = seconds_for(work);
  const Recording found = *std::exchange(recording, std::nullopt);
  const double whole = seconds - found.overhead;
  const double serial = whole - found.shared;
  return {{"serial", serial / whole}, {"narrow", found.narrow / whole}, {"gain", whole / (serial + found.parallel)}};
}

}  // namespace simak::bench
