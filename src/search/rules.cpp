#include "search/rules.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace simak {
namespace {

using TokenSpan = std::span<const Token>;

bool ends_with(TokenSpan tokens, TokenSpan suffix) {
  return suffix.size() <= tokens.size() && std::ranges::equal(tokens.last(suffix.size()), suffix);
}

/// Bans each token that would make `tokens` end in one of the n-grams of `text`.
void ban_ngrams(TokenSpan text, std::size_t n, TokenSpan tokens, Tokens& banned) {
  for (std::size_t start = 0; n > 0 && start + n <= text.size(); ++start) {
    if (ends_with(tokens, text.subspan(start, n - 1))) banned.push_back(text[start + n - 1]);
  }
}

}  // namespace

Selection Rules::selection(TokenSpan tokens) const {
  const int length = static_cast<int>(tokens.size());
  Selection next{
      .report = top_logprobs, .renormalize = renormalize, .sampling = sampling, .noise = random_bits(seed, length)};

  for (const auto& [sequence, bias] : sequence_bias) {
    if (ends_with(tokens, TokenSpan(sequence).first(sequence.size() - 1)))
      next.bias.emplace_back(sequence.back(), bias);
  }
  if (presence_penalty != 0 || frequency_penalty != 0) {
    std::vector<bool> is_seen(std::ranges::max(tokens) + 1);
    for (const Token token : tokens.subspan(prompt_length)) {
      next.bias.emplace_back(token, -frequency_penalty - (is_seen[token] ? 0 : presence_penalty));
      is_seen[token] = true;
    }
  }
  if (repetition_penalty != 1) {
    next.repeated = tokens;
    next.repetition_penalty = repetition_penalty;
  }

  ban_ngrams(tokens, no_repeat_ngram, tokens, next.banned);
  ban_ngrams(source, no_source_ngram, tokens, next.banned);
  if (length < min_length) next.banned.append_range(end_tokens);
  next.banned.append_range(suppressed);
  const bool starts_forced = prompt_length == 1 && !forced_second.empty();
  if (length == prompt_length + static_cast<int>(starts_forced)) next.banned.append_range(suppressed_first);

  if (length == 1) next.forced = forced_second;
  if (length == max_length - 1 && !forced_last.empty()) next.forced = forced_last;
  return next;
}

bool Rules::is_end(Token token) const { return std::ranges::contains(end_tokens, token); }

}  // namespace simak
