#pragma once

#include <cstdint>
#include <span>

#include "schema/matcher.h"
#include "search/search.h"

namespace simak {

/// Which token may come next, and when a generation ends. Lengths count the prompt.
struct Rules {
  int prompt_length = 0;
  int min_length = 0;
  int max_length = 0;
  Tokens end_tokens;

  /// Each adds to the score of its last token, where the tokens before that end the sequence.
  std::vector<std::pair<Tokens, float>> sequence_bias;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float repetition_penalty = 1;
  int no_repeat_ngram = 0;
  int no_source_ngram = 0;  ///< No n-gram of `source` is copied.
  Tokens source;
  Tokens forced_second;  ///< What follows a lone start token.
  Tokens forced_last;
  Tokens suppressed;
  Tokens suppressed_first;
  bool renormalize = false;

  std::optional<Sampling> sampling;
  std::uint64_t seed = 0;
  std::optional<int> top_logprobs;
  std::optional<schema::Matcher> schema;  ///< As it is before the first new token.

  /// For the token after `tokens`, which must outlive the selection.
  [[nodiscard]] Selection selection(std::span<const Token> tokens) const;
  [[nodiscard]] bool is_end(Token token) const;
};

}  // namespace simak
