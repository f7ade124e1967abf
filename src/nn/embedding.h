#pragma once

#include <functional>
#include <optional>

#include "nn/norm.h"

namespace simak {

/// Absolute positions.
struct PositionTable {
  Weight table;
  int first = 0;  ///< The row of position 0.
  /// fairseq's rule, in RoBERTa and its kin: this token has the row of its own id, wherever it stands.
  std::optional<Token> padding;
  /// Whether padding moves later tokens on. It does in a decoder, which sees one token at a time.
  bool counts_padding = false;

  [[nodiscard]] std::vector<std::int32_t> rows(const Batch& batch) const;
};

/// A stack's input: norm(scale * token + position + type). All but the tokens are optional.
struct Embeddings {
  Weight tokens;
  float scale = 1;
  PositionTable positions;
  Weight types;
  std::optional<Norm> norm;

  Buffer operator()(Pass& pass) const;
};

/// A torch.nn.Embedding of tokens.
Weight token_table(const Scope& module, int rows, int width, Role role = Role::tokens);
/// One of positions or types. They are small, so they stay float32.
Weight exact_table(const Scope& module, int rows, int width);

/// Positions that start after the row of the padding token.
PositionTable after_padding(Weight table, int padding);

/// Fixed positions: each row has the sines of its angles and then their cosines. The `blank` row is all zeros.
Weight sinusoids(Loader& in, int rows, int width, const std::function<double(int row, int pair)>& angle,
                 std::optional<int> blank = {});

}  // namespace simak
