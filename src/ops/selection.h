#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "simak/result.h"

namespace simak {

/// The filters act in this order, as those of `transformers` do.
struct Sampling {
  float temperature = 1;
  int top_k = 0;  ///< 0: all. Ties with the last are kept.
  float top_p = 1;
  float min_p = 0;
  float typical_p = 1;
  int keep = 1;  ///< No filter leaves fewer tokens than this.
};

/// What to do with one row of logits, in this order.
struct Selection {
  std::optional<int> report;  ///< Fill `Selected::chosen` from the logits as they came, with so many in its `top`.
  bool normalize = false;     ///< Turn them into log-probabilities first.
  std::vector<std::pair<Token, float>> bias;
  std::span<const Token> repeated;  ///< Each distinct one is penalised once.
  float repetition_penalty = 1;
  std::vector<Token> banned;
  std::shared_ptr<const std::vector<std::uint64_t>>
      allowed;                ///< Optional: a bit for each token. The others are banned.
  std::vector<Token> forced;  ///< If there are any, they score 0 and all others are banned.
  bool renormalize = false;

  int count = 1;                     ///< How many candidates to return.
  std::optional<Sampling> sampling;  ///< Draw them without replacement, instead of taking the best.
  std::uint64_t noise = 0;           ///< With the token's id, it decides that token's luck in the draw.
  std::optional<Token> target;       ///< Also return this token's score.
};

struct Candidate {
  Token token = 0;
  float score = 0;  ///< After the rules and the temperature.
  float rank = 0;   ///< The score, plus Gumbel noise when sampling.
};

struct Selected {
  bool finite = true;                 ///< False if a logit was NaN or infinite. The rest is then empty.
  std::vector<Candidate> candidates;  ///< By falling rank, the lower id first in a tie. Never a banned token.
  float target_score = 0;
  ScoredToken chosen;  ///< What `report` asks for: the first candidate's `logprob`, and `top`.
};

}  // namespace simak
