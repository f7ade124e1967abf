#pragma once

#include <list>
#include <memory>

#include "engine/admission.h"
#include "engine/kv_cache.h"
#include "engine/speculator.h"
#include "nn/model.h"

namespace simak {

/// Continuous batching for every family of model. There is no prefill mode and no decode mode: a sequence has tokens,
/// of which some are computed, and each step narrows the gap. `check` and `longest` may be called from any thread.
class Scheduler {
 public:
  Scheduler(const Model& model, Backend& ops, const Options& options, int sharers = 1, const Drafting& drafting = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Cancels the jobs that are left.
  ~Scheduler();

  void check(const Job& job) const { check_job(job, model_.info, cache_); }
  /// The most tokens that each of `width` sequences could be fed.
  [[nodiscard]] int longest(int width) const;

  /// The job must have passed `check`.
  void add(std::shared_ptr<Job> job);
  [[nodiscard]] bool is_idle() const { return jobs_.empty() && queue_.empty(); }
  void step();

  [[nodiscard]] const KvCache& cache() const { return cache_; }
  [[nodiscard]] Statistics statistics() const;

 private:
  using Jobs = std::list<Progress>;

  void take_cancellations();
  std::vector<Chunk> choose_work();
  void add_chunks(Progress& progress, int budget, std::vector<Chunk>& chunks) const;
  bool reserve_or_preempt(Jobs::iterator owner, std::span<const Chunk> chunks);
  void start(Progress& progress);
  /// Gives its pages back. Its search keeps its tokens and scores, so it can start again.
  static void stop(Progress& progress);
  /// Lengthens the chunks by their drafts. Returns how many rows they then have.
  int add_drafts(std::span<Chunk> work);
  void run(std::span<Chunk> work);
  /// Cuts a chunk back to the rows of the tokens that were right.
  void drop_rejected(Chunk& chunk);
  void count_step(std::span<const Chunk> work);
  /// Returns whether the job is finished.
  bool advance(Progress& progress);
  [[nodiscard]] bool shares_prefixes(const Progress& progress) const;

  const Model& model_;
  Backend& ops_;
  int step_tokens_;
  int lanes_;
  bool is_recurrent_;
  bool reuse_prefixes_;
  KvCache cache_;
  Speculator speculator_;
  Jobs jobs_;   // The oldest first.
  Jobs queue_;  // Newer still: those whose turn has never come. A step's time does not depend on how many they are.
  std::uint64_t cancellations_ = 0;
  Statistics totals_;  // Only the fields that are sums.
};

}  // namespace simak
