#pragma once

#include <optional>

#include "nn/norm.h"

namespace simak {

/// A stack's input: norm(scale * token + position + type). All but the tokens are optional.
struct Embeddings {
  Weight tokens;
  float scale = 1;
  Weight positions;
  Weight types;
  std::optional<Norm> norm;

  Buffer operator()(Pass& pass) const;
};

/// A torch.nn.Embedding of tokens.
Weight token_table(const Scope& module, int rows, int width);
/// One of positions or types. They are small, so they stay float32.
Weight exact_table(const Scope& module, int rows, int width);

}  // namespace simak
