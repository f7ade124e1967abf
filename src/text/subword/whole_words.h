#pragma once

#include <atomic>
#include <vector>

#include "text/subword/model.h"

namespace simak::text {

/// Remembers which tokens a model makes of their own text. Most words are one token, so this does the work of a cache
/// of words, with no lock and no eviction.
class WholeWords {
 public:
  explicit WholeWords(const Vocabulary& vocabulary) : vocabulary_(&vocabulary), states_(vocabulary.size()) {}

  /// The one token that `split(out)` gives for `word`, or else `kNoToken`.
  template <class Split>
  [[nodiscard]] Token find(std::string_view word, const TokenSet& banned, Split split) const {
    const Token id = vocabulary_->find(word);
    if (id == kNoToken || banned.contains(id)) return kNoToken;
    if (states_[id] == State::untried) {
      std::vector<Subword> tokens;
      split(tokens);
      states_[id] = tokens.size() == 1 && tokens[0].id == id ? State::whole : State::split;
    }
    return states_[id] == State::whole ? id : kNoToken;
  }

 private:
  enum class State : char { untried, whole, split };

  const Vocabulary* vocabulary_;
  mutable std::vector<std::atomic<State>> states_;
};

}  // namespace simak::text
