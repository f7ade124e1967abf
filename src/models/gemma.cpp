#include <cmath>

#include "models/llama.h"

// Gemma scales its embeddings up, and stores a norm's weight less one. From Gemma 2 on, each branch has a norm after it
// as well, and most layers attend within a window.

namespace simak {
namespace {

constexpr std::string_view kGemma2 = R"({
    "vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh",
    "max_position_embeddings": 8192, "rms_norm_eps": 1e-6, "query_pre_attn_scalar": 256, "sliding_window": 4096,
    "tie_word_embeddings": true})";

Layers gemma_layers(const Config& c, const Config& act) {
  Layers layers = llama_layers(c, act);
  layers.norm_style.weight_offset = 1;
  layers.qkv_bias = layers.out_bias = c["attention_bias"].flag(false);
  return layers;
}

Stack empty_stack(const Scope& m, const Layers& layers, Weight tokens) {
  return {.embed = {.tokens = std::move(tokens), .scale = std::sqrt(static_cast<float>(layers.width))},
          .final_norm = layers.norm(m / "norm")};
}

std::unique_ptr<Model> gemma2_like(const Scope& m, const Config& c, const Layers& layers,
                                   const AttentionOf& attention_of) {
  Loader& in = *m.in;
  Vocabulary words =
      decoder_vocabulary(m, "embed_tokens", c, layers.width,
                         (in / "language_model.lm_head").exists() ? "language_model.lm_head" : "lm_head");
  if (const Config cap = c["final_logit_softcapping"]; cap && words.head.task == Task::next_token) {
    auto& logits = std::get<Linear>(words.head.head.layers.front());
    logits.act = Act::softcap;
    logits.act_param = static_cast<float>(positive(cap));
  }
  Stack stack = empty_stack(m, layers, words.embeddings);
  for (int i = 0; i < c["num_hidden_layers"].count(); ++i) {
    const Scope l = m / "layers" / i;
    SelfAttention attention = attention_of(l / "self_attn", i);
    attention.scores.scale = static_cast<float>(1 / std::sqrt(positive(c["query_pre_attn_scalar"])));
    stack.add(
        between_norms(layers.norm(l / "input_layernorm"), attention, layers.norm(l / "post_attention_layernorm")));
    stack.add(between_norms(layers.norm(l / "pre_feedforward_layernorm"), llama_mlp(layers, l / "mlp"),
                            layers.norm(l / "post_feedforward_layernorm")));
  }
  if (!c["use_bidirectional_attention"].flag(false)) return decoder_only(in, std::move(stack), words.head);
  return encoder_only(in, std::move(stack), words.head.task == Task::next_token ? TaskHead{} : words.head);
}

std::unique_ptr<Model> gemma3_text(const Scope& m, const Config& config) {
  const Config c = config
                       .with_defaults(R"({
      "vocab_size": 262208, "max_position_embeddings": 131072, "rope_theta": 1e6, "rope_local_base_freq": 1e4,
      "sliding_window_pattern": 6})")
                       .with_defaults(kGemma2);
  const Layers layers = gemma_layers(c, c["hidden_activation"]);
  const int dim = layers.heads.dim;
  const auto global = rope_from(*m.in, c, rope_settings(c, "full_attention", c["rope_theta"], true), dim);
  const auto local = rope_from(*m.in, c, rope_settings(c, "sliding_attention", c["rope_local_base_freq"], false), dim);
  return gemma2_like(m, c, layers, [&](const Scope& a, int layer) {
    const bool is_local = slides(c, layer, (layer + 1) % c["sliding_window_pattern"].count() != 0);
    Mask mask = llama_mask(c, layer, is_local);
    if (c["use_bidirectional_attention"].flag(false)) mask = is_local ? centred(c["sliding_window"]) : bidirectional();
    SelfAttention attention = layers.self_attention(a, mask, is_local ? local : global);
    attention.query_norm = layers.head_norm(a / "q_norm");
    attention.key_norm = layers.head_norm(a / "k_norm");
    return attention;
  });
}

}  // namespace

std::unique_ptr<Model> load_gemma(Loader& in) {
  const Config c = in.config()
                       .with_defaults(R"({
      "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28, "num_attention_heads": 16,
      "num_key_value_heads": 16, "hidden_act": "gelu_pytorch_tanh"})")
                       .with_defaults(kGemma2);
  refuse(c["use_bidirectional_attention"]);
  Layers layers = gemma_layers(c, c["hidden_act"]);
  if (c["hidden_act"].text() == "gelu") layers.act = Act::gelu_tanh;  // What the first releases meant by it.
  const auto rope = rope_from(in, c, rope_settings(c), layers.heads.dim);
  const Scope m = in.base({"model"});
  const Vocabulary words = decoder_vocabulary(m, "embed_tokens", c, layers.width);

  Stack stack = empty_stack(m, layers, words.embeddings);
  for (int i = 0; i < c["num_hidden_layers"].count(); ++i) {
    const Scope l = m / "layers" / i;
    stack.add(pre_norm(layers.norm(l / "input_layernorm"), layers.self_attention(l / "self_attn", causal(), rope)));
    stack.add(pre_norm(layers.norm(l / "post_attention_layernorm"), llama_mlp(layers, l / "mlp")));
  }
  return decoder_only(in, std::move(stack), words.head);
}

std::unique_ptr<Model> load_gemma2(Loader& in) {
  const Config c = in.config().with_defaults(kGemma2).with_defaults(
      R"({"attn_logit_softcapping": 50, "final_logit_softcapping": 30})");
  refuse(c["use_bidirectional_attention"]);
  const Layers layers = gemma_layers(c, c["hidden_activation"]);
  const auto rope = rope_from(in, c, rope_settings(c), layers.heads.dim);
  return gemma2_like(in.base({"model"}), c, layers, [&](const Scope& a, int layer) {
    SelfAttention attention = layers.self_attention(a, llama_mask(c, layer, layer % 2 == 0), rope);
    if (const Config cap = c["attn_logit_softcapping"]) attention.scores.softcap = static_cast<float>(positive(cap));
    return attention;
  });
}

std::unique_ptr<Model> load_gemma3_text(Loader& in) { return gemma3_text(in.base({"model"}), in.config()); }

std::unique_ptr<Model> load_gemma3(Loader& in) {
  for (const Scope& top : {in / "", in / "model"}) {
    for (const char* images : {"vision_tower", "multi_modal_projector"}) (top / images).ignore();
  }
  // The class that `transformers` wraps the text model in does not cap its logits.
  const Config text = in.config()["text_config"].with_overrides(R"({"final_logit_softcapping": null})");
  return gemma3_text(in.base({"language_model.model", "model.language_model", "language_model"}), text);
}

}  // namespace simak
