#include "models/llama.h"

namespace simak {
namespace {

Config with_qwen_defaults(const Config& config) {
  const Config c = with_llama_defaults(config.with_defaults(R"({
      "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32, "max_position_embeddings": 32768,
      "sliding_window": 4096, "max_window_layers": 28})"));
  return c["use_sliding_window"].flag(false) ? c : c.with_overrides(R"({"sliding_window": null})");
}

/// It is the layers from `max_window_layers` on that slide.
Mask qwen_mask(const Config& c, int layer) {
  return llama_mask(c, layer, c["sliding_window"] && layer >= c["max_window_layers"].integer());
}

}  // namespace

std::unique_ptr<Model> load_qwen2(Loader& in) {
  const Config c = with_qwen_defaults(in.config());
  Layers layers = llama_layers(c, c["hidden_act"]);
  layers.qkv_bias = true;
  const auto rope = rope_from(in, c, rope_settings(c), layers.heads.dim);
  return llama_like(in, c, layers,
                    [&](const Scope& a, int layer) { return layers.self_attention(a, qwen_mask(c, layer), rope); });
}

std::unique_ptr<Model> load_qwen3(Loader& in) {
  const Config c = with_qwen_defaults(in.config().with_defaults(R"({"head_dim": 128})"));
  Layers layers = llama_layers(c, c["hidden_act"]);
  layers.qkv_bias = layers.out_bias = c["attention_bias"].flag(false);
  const auto rope = rope_from(in, c, rope_settings(c), layers.heads.dim);
  return llama_like(in, c, layers, [&](const Scope& a, int layer) {
    SelfAttention attention = layers.self_attention(a, qwen_mask(c, layer), rope);
    attention.query_norm = layers.head_norm(a / "q_norm");
    attention.key_norm = layers.head_norm(a / "k_norm");
    return attention;
  });
}

}  // namespace simak
