#pragma once

#include <functional>
#include <span>

#include "search/rules.h"

namespace simak {

/// A search that writes tokens.
class Generator : public Search {
 public:
  Generator(Tokens prompt, Rules rules) : Search(std::move(prompt)), rules_(std::move(rules)) {
    if (rules_.schema) matchers_.push_back(*rules_.schema);
  }

  [[nodiscard]] int max_length() const override { return rules_.max_length; }
  [[nodiscard]] Positions wanted() const override { return {length() - 1, length()}; }
  [[nodiscard]] Selection ask(int sequence, int position) const override;
  [[nodiscard]] Selection foresee(std::span<const Token> tokens) const override;
  [[nodiscard]] const Rules& rules() const { return rules_; }

  /// Once it is finished: the new tokens, and their score if they won a beam search.
  Tokens generated;
  std::optional<float> score;

 protected:
  [[noreturn]] static void fail_all_banned();
  /// Call it when the sequences have each grown by a token from these parents.
  void follow_schema(std::span<const int> parents);

  Rules rules_;

 private:
  std::vector<schema::Matcher> matchers_;  // Beside the sequences, if there is a schema.
};

/// One sequence, greedy or sampled.
class Sampler final : public Generator {
 public:
  /// Hears each token, and returns whether to stop after it.
  using Listener = std::function<bool(const ScoredToken&, const Rules&)>;

  Sampler(Tokens prompt, Rules rules, Listener on_token)
      : Generator(std::move(prompt), std::move(rules)), on_token_(std::move(on_token)) {}

  void tell(int sequence, Selected selected) override;
  std::vector<int> advance() override;

 private:
  Listener on_token_;
  ScoredToken chosen_;
};

}  // namespace simak
