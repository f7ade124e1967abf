#pragma once

#include <string_view>

#include "nn/attention.h"
#include "nn/mlp.h"

namespace simak {

/// The names of an attention module's four projections.
struct AttentionNames {
  std::string_view query = "q_proj";
  std::string_view key = "k_proj";
  std::string_view value = "v_proj";
  std::string_view out = "o_proj";
};

/// What the layers of one stack have in common. It loads those that are stored in the usual way, checking each shape.
struct Layers {
  int width = 0;
  int inner = 0;  ///< Of the feed-forward network.
  Heads heads;
  Act act = Act::none;
  NormStyle norm_style;
  AttentionNames names;
  bool qkv_bias = false;
  bool out_bias = false;
  bool mlp_bias = false;

  /// A copy in which every projection has a bias, or none has.
  [[nodiscard]] Layers with_bias(bool bias = true) const;

  [[nodiscard]] Norm norm(const Scope& module) const { return norm_style.load(module, width); }
  [[nodiscard]] Norm head_norm(const Scope& module) const { return norm_style.load(module, heads.dim); }
  [[nodiscard]] SelfAttention self_attention(const Scope& module, Mask mask,
                                             std::shared_ptr<const Rope> rope = {}) const;
  [[nodiscard]] CrossAttention cross_attention(const Scope& module) const;
  [[nodiscard]] Mlp mlp(const Scope& up, const Scope& down) const;
  [[nodiscard]] Mlp gated_mlp(const Scope& gate, const Scope& up, const Scope& down) const;

 private:
  [[nodiscard]] Projection to_heads(const Scope& module, int count) const;
  [[nodiscard]] Projection from_heads(const Scope& attention) const;
};

/// Whether a layer attends within a window: as `layer_types` says, or else as `by_default` does.
bool slides(const Config& config, int layer, bool by_default);

/// Half of `window` on each side.
Mask centred(const Config& window);

}  // namespace simak
