#pragma once

#include <span>

#include "engine/kv_cache.h"
#include "nn/model.h"

namespace simak {

/// Whether it writes tokens, and can check several in a step.
inline bool takes_drafts(const ModelInfo& model) { return model.task == Task::next_token && !model.has_state(); }
/// As far as their shapes tell. Models that share a tokenizer may differ in how they pad their vocabularies.
bool can_draft_for(const ModelInfo& draft, const ModelInfo& model);

/// A second model, with a cache of its own, that guesses the first one's tokens. It follows a job as that job's
/// `shadow`, under the job's own rules and sampling noise.
class DraftModel {
 public:
  DraftModel(const Model& model, Backend& ops, const Options& options, int sharers);

  [[nodiscard]] const KvCache& cache() const { return cache_; }

  /// Call it in each step before the two below. It takes back wrong guesses, and returns how many tokens the model has
  /// yet to read, or nothing if it cannot follow this job.
  std::optional<int> follow(Progress& leader);
  /// The chance that its next guess for the job will be right, before that is made.
  [[nodiscard]] static float promise(const Progress& leader);
  /// One pass, for the token after each job's draft. A job that is too far behind only catches up some way, and one
  /// that the cache has no room for does nothing: their guesses have no chance.
  std::vector<Guess> guess(std::span<Progress* const> leaders);

 private:
  /// Returns how many rows it has added to `work`.
  int add_chunks(Progress& leader, int budget, std::vector<Chunk>& work);

  const Model& model_;
  Backend& ops_;
  int step_tokens_;
  bool reuse_prefixes_;
  KvCache cache_;
  int longest_;  // The most tokens that it can read.
};

}  // namespace simak
