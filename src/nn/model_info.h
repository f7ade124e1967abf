#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "ops/attention.h"
#include "simak/result.h"

namespace simak {

/// The row at position p sees keys p - before to p + after.
struct Mask {
  static constexpr int kAll = 1 << 29;
  int before = kAll;
  int after = kAll;
  bool operator==(const Mask&) const = default;
};

/// A window counts the current token.
inline Mask causal(std::optional<int> window = {}) { return {window ? *window - 1 : Mask::kAll, 0}; }
inline Mask bidirectional(int reach = Mask::kAll) { return {reach, reach}; }

enum class CacheKind {
  scratch,  ///< An encoder's: contiguous pages that each layer overwrites, and that last for one pass.
  self,     ///< A decoder's own past.
  cross,    ///< The source, written once by the encoder's pass.
  state,    ///< A recurrent decoder's: one page for each sequence, of `heads.dim` values. The encoder's pass writes the
            ///< first.
};

/// Layers whose keys and values have one shape and lifetime share pages.
struct CacheGroup {
  CacheKind kind = CacheKind::self;
  Mask mask;
  Heads heads;
  int layers = 0;
  bool exact = false;   ///< Keep float32 in every precision.
  bool int8 = false;    ///< Keep 8 bits a value.
  bool pooled = false;  ///< A sequence has one query, and not one for each token.

  [[nodiscard]] MapKind map_kind() const {
    return kind == CacheKind::scratch ? MapKind::encoder : kind == CacheKind::self ? MapKind::decoder : MapKind::cross;
  }
};

/// What the output of a model's task head means.
enum class Task {
  none,
  next_token,       ///< Logits over the vocabulary.
  masked_token,     ///< The same, for the token at that position.
  sequence_labels,  ///< One row of label logits for the pooled input.
  token_labels,     ///< A row of label logits for each token.
  answer_span,      ///< A start and an end logit for each token.
  values,           ///< One row of numbers for the pooled input.
};

/// Past this length, some kinds of RoPE give keys that depend on how long the sequence was.
struct LengthThreshold {
  int length = 0;
  bool recomputes = false;  ///< All keys are computed again on passing it. Otherwise old keys stay as they were.
};

/// All that the scheduler and the tasks know of a model.
struct ModelInfo {
  std::string architecture;
  Family family = Family::decoder_only;
  Task task = Task::none;
  int width = 0;
  int vocabulary = 0;  ///< An encoder-decoder's is its decoder's.
  int source_vocabulary = 0;
  int token_types = 0;         ///< 0: type ids are not used.
  std::optional<int> context;  ///< The most tokens in a sequence or a source. Empty if positions have no limit.
  int input_values = 0;        ///< If it reads numbers and not tokens: how many in a timestep.
  bool fixed_length = false;   ///< Every input must fill the context.
  std::optional<LengthThreshold> threshold;
  std::vector<CacheGroup> groups;
  std::vector<AttentionLayers> attention;
  std::size_t weight_bytes = 0;
  std::int64_t weights = 0;  ///< How many values its matrices have.

  /// Then it decodes one token of a sequence in a step, and has no past to reuse.
  [[nodiscard]] bool has_state() const { return std::ranges::contains(groups, CacheKind::state, &CacheGroup::kind); }
};

}  // namespace simak
