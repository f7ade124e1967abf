#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "base/tensor.h"
#include "cache/page_table.h"
#include "engine/job.h"
#include "search/lookup.h"

namespace simak {

enum class Stage { encode, decode };

/// How much of a token sequence has been through the model, and where its keys and values are.
struct Sequence {
  std::vector<PageTable> tables;  ///< One for each cache group.
  int computed = 0;
  int delivered = 0;  ///< The search has the results of the rows before this, even if they are computed again.
  int published = 0;  ///< How many pages are in the prefix index.
  PrefixKey key;      ///< Of the source and those pages.
};

/// The scheduler's state for one job.
struct Progress {
  std::shared_ptr<Job> job;
  int prompt_length = 0;
  bool running = false;  ///< Whether it may hold pages: not before its first step, nor after preemption.
  bool has_run = false;  ///< Whether any of it has been through the model.
  bool past_threshold = false;
  /// A NaN spreads to earlier rows of its chunk, and would fail the jobs that reused their pages.
  bool met_nan = false;
  int lane = -1;  ///< Where it last ran, if its step was divided into lanes.
  Sequence source;
  std::vector<Sequence> sequences;  ///< Beside the search's.
  Buffer kept;                      ///< Hidden states that wait for the rest of their readout.
  /// Guesses at the search's next tokens, which this step checks. After the pass: those that were right.
  Tokens draft;
  bool finished = false;  ///< The search ended within a draft.
  std::optional<Lookup> lookup;
  std::unique_ptr<Progress> shadow;  ///< The draft model's progress on the same tokens.
  std::exception_ptr error;

  [[nodiscard]] Search& search() const { return *job->search; }
  [[nodiscard]] bool has_sound_pages() const { return !met_nan && !error; }
};

/// Rows [first, first + count) of one sequence, which are part of a step.
struct Chunk {
  static constexpr int kSource = -1;

  Progress* owner = nullptr;
  int index = 0;  ///< Among the search's sequences, or kSource.
  Stage stage = Stage::decode;
  int first = 0;
  int count = 0;

  [[nodiscard]] int end() const { return first + count; }
  [[nodiscard]] Sequence& sequence() const { return index == kSource ? owner->source : owner->sequences[index]; }
  [[nodiscard]] const Tokens& tokens() const {
    return index == kSource ? owner->job->source : owner->search().sequences()[index];
  }
  [[nodiscard]] Token token_at(int position) const {
    const Tokens& certain = tokens();
    return position < std::ssize(certain) ? certain[position] : owner->draft[position - certain.size()];
  }
  /// The rows whose hidden states the search or the decoder needs. It may be empty.
  [[nodiscard]] Positions wanted() const {
    if (index == kSource) return {first, end()};
    const Positions all = owner->search().wanted();
    const int from = std::max({first, all.first, sequence().delivered});
    return {from, std::max(from, std::min(end(), all.end + static_cast<int>(owner->draft.size())))};
  }
  /// Whether its pages may be published before any result has shown that they are sound.
  [[nodiscard]] bool needs_probe() const { return stage == Stage::decode && count > 1 && end() < std::ssize(tokens()); }
  /// The rows that the pass must return: the wanted ones, or else the last as a probe.
  [[nodiscard]] Positions outputs() const {
    const Positions rows = wanted();
    return rows.first == rows.end && needs_probe() ? Positions{end() - 1, end()} : rows;
  }
};

}  // namespace simak
