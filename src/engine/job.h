#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>

#include "search/search.h"
#include "simak/result.h"

namespace simak {

/// One request as the scheduler sees it, and the channel between its client and the engine's thread.
class Job {
 public:
  using Clock = std::chrono::steady_clock;

  /// The engine's thread owns it until the job has ended.
  std::shared_ptr<Search> search;
  Tokens source;              ///< An encoder-decoder's input.
  Tokens type_ids;            ///< Beside an encoder's input. Empty: all zero.
  std::vector<float> values;  ///< For a model that reads numbers: `ModelInfo::input_values` for each token.
  /// Attention to capture. Each has room for the rows and keys of the job's one sequence and its source.
  std::vector<AttentionMap> maps;
  int user = 0;            ///< Only jobs of one user share cached prefixes, and what drafts are looked up in.
  bool speculate = false;  ///< Whether to draft tokens, where the search and the model allow it.

  // Read these after the end.
  int cached_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  const Clock::time_point submitted = Clock::now();
  Clock::time_point first_result;
  Clock::time_point ended;

  void cancel();
  [[nodiscard]] bool is_cancelled() const { return cancelled_; }
  /// How many jobs have been cancelled before their end, so that a long queue need only be searched when that changes.
  static std::uint64_t cancellations();

  /// Runs `change` under the job's lock, and wakes those who wait for more than its end.
  void update(const std::function<void()>& change);
  /// With no error if it succeeded.
  void end(std::exception_ptr error);

  /// Waits until the job has ended, or `enough` is true under its lock. Returns whether it has ended.
  bool wait(std::chrono::milliseconds timeout, const std::function<bool()>& enough = {});
  /// Waits for the end, and throws the job's error.
  void join();

 private:
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_ended_ = false;
  int watchers_ = 0;
  std::exception_ptr error_;
};

}  // namespace simak
