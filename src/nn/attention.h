#pragma once

#include <optional>

#include "nn/branch.h"
#include "nn/linear.h"
#include "nn/norm.h"
#include "nn/rope.h"

namespace simak {

/// Checks that the head counts fit together. With no `dim`, the heads share `width` evenly.
Heads heads_from(const Config& query, const Config& kv, const Config& dim, int width);
/// The same for plain multi-head attention.
Heads heads_from(const Config& query, int width);

/// The options of attention's scores, which a model file may change after loading the layer.
struct Scores {
  float scale = 1;
  float softcap = 0;
  Buffer bias;

  /// Scaled by 1 / sqrt(dim).
  static Scores usual(Heads heads);
  [[nodiscard]] AttentionSpec spec(Heads heads) const { return {heads, scale, softcap, bias}; }
};

struct SelfAttention final : Branch {
  /// `qkv` has the outputs of all query heads, then of the key heads, then of the value heads. A mask that sees
  /// later keys makes it an encoder's layer.
  SelfAttention(const Projection& qkv, const Projection& out, Heads heads, Mask mask);
  void add(Pass& pass, Tensor x, Tensor residual, Tensor y) const override;

  Scores scores;
  std::shared_ptr<const Rope> rope;
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;

 private:
  Linear qkv_;
  Linear out_;
  Heads heads_;
  CacheSlot cache_;
};

/// Attention to the source, whose keys and values are projected once.
struct CrossAttention final : Branch {
  CrossAttention(const Projection& query, const Projection& kv, const Projection& out, Heads heads);
  void add(Pass& pass, Tensor x, Tensor residual, Tensor y) const override;
  void remember_source(Pass& pass, Tensor encoded) const override;

  Scores scores;

 private:
  Linear query_;
  Linear kv_;
  Linear out_;
  Heads heads_;
  CacheSlot cache_;
};

}  // namespace simak
