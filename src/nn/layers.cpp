#include "nn/layers.h"

namespace simak {

Layers Layers::with_bias(bool bias) const {
  Layers layers = *this;
  layers.qkv_bias = layers.out_bias = layers.mlp_bias = bias;
  return layers;
}

SelfAttention Layers::self_attention(const Scope& module, Mask mask) const {
  const Projection qkv = join({to_heads(module / names.query, heads.query), to_heads(module / names.key, heads.kv),
                               to_heads(module / names.value, heads.kv)});
  return {qkv, from_heads(module), heads, mask};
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

}  // namespace simak
