#pragma once

#include "search/search.h"

// Searches that read one pass over fixed tokens.

namespace simak {

/// A head's output for some rows: an embedding, or label logits.
class ReadFeatures final : public Search {
 public:
  ReadFeatures(Tokens tokens, Readout readout, Positions rows)
      : Search(std::move(tokens)), readout_(readout), rows_(rows) {}

  [[nodiscard]] Positions wanted() const override { return rows_; }
  [[nodiscard]] std::optional<Readout> readout() const override { return readout_; }
  void tell_features(Features features) override { result = std::move(features); }

  Features result;

 private:
  Readout readout_;
  Positions rows_;
};

/// Nothing but the pass itself, whose attention the job captures.
class ReadNothing final : public Search {
 public:
  using Search::Search;
  [[nodiscard]] Positions wanted() const override { return {}; }
};

/// For some rows, the log-probability of the token after each, and of the `top` likeliest tokens.
class ReadLogprobs final : public Search {
 public:
  ReadLogprobs(Tokens tokens, Positions rows, int top) : Search(std::move(tokens)), rows_(rows), top_(top) {}

  [[nodiscard]] Positions wanted() const override { return rows_; }
  [[nodiscard]] Selection ask(int sequence, int position) const override {
    Selection selection{.normalize = true, .count = top_};
    if (position + 1 < length()) selection.target = sequences_[sequence][position + 1];
    return selection;
  }
  void tell(int /*sequence*/, Selected selected) override { result.push_back(std::move(selected)); }

  std::vector<Selected> result;

 private:
  Positions rows_;
  int top_;
};

}  // namespace simak
