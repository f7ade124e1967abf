#include "nn/layers.h"

#include "base/fail.h"

namespace simak {

Layers Layers::with_bias(bool bias) const {
  Layers layers = *this;
  layers.qkv_bias = layers.out_bias = layers.mlp_bias = bias;
  return layers;
}

SelfAttention Layers::self_attention(const Scope& module, Mask mask, std::shared_ptr<const Rope> rope) const {
  const Projection qkv = join({to_heads(module / names.query, heads.query), to_heads(module / names.key, heads.kv),
                               to_heads(module / names.value, heads.kv)});
  SelfAttention attention(qkv, from_heads(module), heads, mask);
  attention.rope = std::move(rope);
  return attention;
}

CrossAttention Layers::cross_attention(const Scope& module) const {
  const Projection kv = join({to_heads(module / names.key, heads.kv), to_heads(module / names.value, heads.kv)});
  return {to_heads(module / names.query, heads.query), kv, from_heads(module), heads};
}

Mlp Layers::mlp(const Scope& up, const Scope& down) const {
  return {projection(up, width, inner, mlp_bias), act, projection(down, inner, width, mlp_bias)};
}

Mlp Layers::gated_mlp(const Scope& gate, const Scope& up, const Scope& down) const {
  return {join({projection(gate, width, inner, mlp_bias), projection(up, width, inner, mlp_bias)}), act,
          projection(down, inner, width, mlp_bias)};
}

Projection Layers::to_heads(const Scope& module, int count) const {
  return projection(module, width, count * heads.dim, qkv_bias);
}

Projection Layers::from_heads(const Scope& attention) const {
  return projection(attention / names.out, heads.query * heads.dim, width, out_bias);
}

bool slides(const Config& config, int layer, bool by_default) {
  const Config types = config["layer_types"];
  if (!types) return by_default;
  const std::vector<Config> items = types.items();
  if (std::ssize(items) != config["num_hidden_layers"].count()) {
    fail(ErrorCode::bad_checkpoint, "{} must have one entry for each layer, and has {}", types.where(), items.size());
  }
  const std::string type = items[layer].text();
  if (type == "sliding_attention") return true;
  if (type == "full_attention") return false;
  fail(ErrorCode::unsupported, "the layer type '{}' ({}) is not supported", type, types.where());
}

Mask centred(const Config& window) {
  if (window.count() < 2) fail(ErrorCode::bad_checkpoint, "{} must be at least 2", window.where());
  return bidirectional(window.count() / 2);
}

}  // namespace simak
