#pragma once

#include <functional>
#include <span>

#include "search/rules.h"

namespace simak {

/// A search that writes tokens.
class Generator : public Search {
 public:
  Generator(Tokens prompt, Rules rules) : Search(std::move(prompt)), rules_(std::move(rules)) {}

  [[nodiscard]] int max_length() const override { return rules_.max_length; }
  [[nodiscard]] Positions wanted() const override { return {length() - 1, length()}; }
  [[nodiscard]] const Rules& rules() const { return rules_; }

  /// Once it is finished: the new tokens, and their score if they won a beam search.
  Tokens generated;
  std::optional<float> score;

 protected:
  [[noreturn]] static void fail_all_banned();

  Rules rules_;
};

/// One sequence, greedy or sampled.
class Sampler final : public Generator {
 public:
  /// `on_token` hears each token, and returns whether to stop after it.
  Sampler(Tokens prompt, Rules rules, std::function<bool(Token, const Rules&)> on_token)
      : Generator(std::move(prompt), std::move(rules)), on_token_(std::move(on_token)) {}

  [[nodiscard]] Selection ask(int sequence, int position) const override;
  void tell(int sequence, Selected selected) override;
  std::vector<int> advance() override;

 private:
  std::function<bool(Token, const Rules&)> on_token_;
};

}  // namespace simak
