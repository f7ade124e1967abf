#include "models/llama.h"

#include "base/fail.h"

namespace simak {
namespace {

Layers layers_with_stated_biases(const Config& c) {
  Layers layers = llama_layers(c, c["hidden_act"]).with_bias(c["attention_bias"].flag(false));
  layers.mlp_bias = c["mlp_bias"].flag(false);
  return layers;
}

}  // namespace

Config with_llama_defaults(const Config& config) {
  return config.with_defaults(R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
      "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
      "tie_word_embeddings": false})");
}

Layers llama_layers(const Config& c, const Config& act) {
  const int width = c["hidden_size"].count();
  return {
      .width = width,
      .inner = c["intermediate_size"].count(),
      .heads = heads_from(c["num_attention_heads"], c["num_key_value_heads"], c["head_dim"], width),
      .act = activation(act),
      .norm_style = rms_norm(c["rms_norm_eps"]),
  };
}

Mask llama_mask(const Config& c, int layer, bool slides_by_default) {
  return slides(c, layer, slides_by_default) ? causal(c["sliding_window"].count()) : causal();
}

Mlp llama_mlp(const Layers& layers, const Scope& module) {
  return layers.gated_mlp(module / "gate_proj", module / "up_proj", module / "down_proj");
}

std::unique_ptr<Model> llama_like(Loader& in, const Config& c, const Layers& layers, const AttentionOf& attention_of,
                                  const MlpOf& mlp_of) {
  const Scope m = in.base({"model", "transformer"});
  const Vocabulary words = decoder_vocabulary(m, "embed_tokens", c, layers.width);

  Stack stack{.embed = {words.embeddings}, .final_norm = layers.norm(m / "norm")};
  for (int i = 0; i < c["num_hidden_layers"].count(); ++i) {
    const Scope l = m / "layers" / i;
    stack.add(pre_norm(layers.norm(l / "input_layernorm"), attention_of(l / "self_attn", i)));
    stack.add(pre_norm(layers.norm(l / "post_attention_layernorm"), mlp_of(layers, l / "mlp")));
  }
  return decoder_only(in, std::move(stack), words.head);
}

std::unique_ptr<Model> load_llama(Loader& in) {
  const Config c = with_llama_defaults(in.config());
  const Layers layers = layers_with_stated_biases(c);
  const auto rope = rope_from(in, c, rope_settings(c), layers.heads.dim);
  return llama_like(in, c, layers,
                    [&](const Scope& a, int /*layer*/) { return layers.self_attention(a, causal(), rope); });
}

std::unique_ptr<Model> load_mistral(Loader& in) {
  const Config c = with_llama_defaults(in.config().with_defaults(R"({
      "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
      "sliding_window": 4096})"));
  const Layers layers = llama_layers(c, c["hidden_act"]);
  const auto rope = rope_from(in, c, rope_settings(c), layers.heads.dim);
  return llama_like(in, c, layers, [&](const Scope& a, int layer) {
    return layers.self_attention(a, c["sliding_window"] ? llama_mask(c, layer, true) : causal(), rope);
  });
}

std::unique_ptr<Model> load_smollm3(Loader& in) {
  const Config c = with_llama_defaults(in.config().with_defaults(R"({
      "vocab_size": 128256, "hidden_size": 2048, "num_hidden_layers": 36, "num_attention_heads": 16,
      "num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6, "no_rope_layer_interval": 4,
      "tie_word_embeddings": true})"));
  const Layers layers = layers_with_stated_biases(c);
  const auto rope = rope_from(in, c, rope_settings(c), layers.heads.dim);
  const std::vector<Config> rotates = c["no_rope_layers"].items();  // Despite the name, 1 means RoPE.
  if (!rotates.empty() && std::ssize(rotates) < c["num_hidden_layers"].count()) {
    fail(ErrorCode::bad_checkpoint, "{} must have one entry for each layer", c["no_rope_layers"].where());
  }
  const bool windowed = c["use_sliding_window"].flag(false) && c["sliding_window"];
  return llama_like(in, c, layers, [&](const Scope& a, int layer) {
    const bool rotary =
        (rotates.empty() ? (layer + 1) % c["no_rope_layer_interval"].count() : rotates[layer].integer()) != 0;
    return layers.self_attention(a, llama_mask(c, layer, windowed && !rotary), rotary ? rope : nullptr);
  });
}

}  // namespace simak
