#pragma once

#include "search/generator.h"

namespace simak {

struct BeamOptions {
  int width = 1;
  float length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::heuristic;
  /// Optional: whether these new tokens are finished, though they have no end token.
  std::function<bool(std::span<const Token>, const Rules&)> stops;
};

/// Beam search that keeps, finishes and returns the hypotheses that `transformers` does.
class BeamSearch final : public Generator {
 public:
  BeamSearch(Tokens prompt, Rules rules, BeamOptions options);

  [[nodiscard]] int max_width() const override { return options_.width; }
  [[nodiscard]] Selection ask(int sequence, int position) const override;
  void tell(int sequence, Selected selected) override;
  std::vector<int> advance() override;

 private:
  struct Extension {
    int parent;
    Candidate candidate;  // With its parent's score added.
  };

  /// Enough that `width` go on even if every end token is among them.
  [[nodiscard]] int candidates_needed() const;
  [[nodiscard]] float penalised(float sum, int new_tokens) const;
  void keep_best_extensions();
  void finish(std::span<const Token> tokens, float sum);
  [[nodiscard]] bool can_improve() const;

  BeamOptions options_;
  std::vector<float> sums_{0};  // Each live beam's log-probability, the best first.
  std::vector<Extension> extensions_;
  std::vector<float> finished_;  // The best `width` scores, the best first.
};

}  // namespace simak
