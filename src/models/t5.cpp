#include <fmt/format.h>

#include <cmath>

#include "models/architectures.h"
#include "nn/relative_bias.h"

namespace simak {
namespace {

constexpr std::string_view kGated = "gated-";
constexpr std::string_view kCommon = R"({
    "d_model": 512, "d_kv": 64, "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
    "layer_norm_epsilon": 1e-6, "tie_word_embeddings": true})";

/// "gated-gelu" means the tanh form, though "gelu" alone does not.
Act feed_forward_activation(const Config& c) {
  std::string name = c["feed_forward_proj"].text();
  if (name == "gated-gelu") return Act::gelu_tanh;
  if (name.starts_with(kGated)) name.erase(0, kGated.size());
  return activation(c.with_overrides(fmt::format(R"({{"feed_forward_proj": {:?}}})", name))["feed_forward_proj"]);
}

Stack load_stack(const Scope& s, const Config& c, const Layers& layers, Weight tokens, bool decoder) {
  const Scope first = s / "block.0.layer";
  const Buffer bias =
      relative_bias(first / "0.SelfAttention.relative_attention_bias", layers.heads.query,
                    c["relative_attention_num_buckets"].count(), c["relative_attention_max_distance"].count(), decoder);
  (first / "1.EncDecAttention.relative_attention_bias").ignore();  // Early checkpoints have one, which was never used.

  Stack stack{.embed = {std::move(tokens)}, .final_norm = layers.norm(s / "final_layer_norm")};
  const int depth = c[decoder && c["num_decoder_layers"] ? "num_decoder_layers" : "num_layers"].count();
  for (int i = 0; i < depth; ++i) {
    const Scope l = s / "block" / i / "layer";
    SelfAttention self = layers.self_attention(l / "0.SelfAttention", decoder ? causal() : bidirectional());
    self.scores = {.scale = 1, .bias = bias};
    stack.add(pre_norm(layers.norm(l / "0.layer_norm"), self));
    if (decoder) {
      CrossAttention cross = layers.cross_attention(l / "1.EncDecAttention");
      cross.scores.scale = 1;
      stack.add(pre_norm(layers.norm(l / "1.layer_norm"), cross));
    }
    const Scope last = l / (decoder ? 2 : 1);
    const Scope f = last / "DenseReluDense";
    const bool gated = c["feed_forward_proj"].text().starts_with(kGated);
    stack.add(pre_norm(layers.norm(last / "layer_norm"),
                       gated ? layers.gated_mlp(f / "wi_0", f / "wi_1", f / "wo") : layers.mlp(f / "wi", f / "wo")));
  }
  return stack;
}

std::unique_ptr<Model> t5_like(Loader& in, const Config& c, bool scales_outputs) {
  const int width = c["d_model"].count();
  const Layers layers{
      .width = width,
      .inner = c["d_ff"].count(),
      .heads = heads_from(c["num_heads"], c["num_heads"], c["d_kv"], width),
      .act = feed_forward_activation(c),
      .norm_style = rms_norm(c["layer_norm_epsilon"]),
      .names = {"q", "k", "v", "o"},
  };
  const Scope m = in.base({"transformer"});
  const Task task = saved_task(in);
  const bool encoder_alone = in.saved_as("EncoderModel") || task == Task::token_labels;
  // Only the original T5, which scales its outputs, has one table for both ends, whatever its config says.
  const bool untied = !scales_outputs && (in / "lm_head").exists() && (m / "shared").exists();
  const SharedVocabulary words =
      shared_vocabulary(m, untied ? c.with_overrides(R"({"tie_word_embeddings": false})") : c, width,
                        task == Task::none && !encoder_alone);

  Stack encoder = load_stack(m / "encoder", c, layers, words.source, false);
  if (encoder_alone) {
    for (const Scope& unused : {m / "decoder", in / "lm_head"}) unused.ignore();
    return encoder_only(in, std::move(encoder),
                        task == Task::token_labels ? token_labels(in / "classifier", width) : TaskHead{});
  }
  const float scale = scales_outputs ? 1 / std::sqrt(static_cast<float>(width)) : 1;
  return encoder_decoder(
      in, std::move(encoder), load_stack(m / "decoder", c, layers, words.target, true),
      words.logits ? next_token({.weight = words.logits, .scale = scale}) : encoder_decoder_head(in, task, width));
}

}  // namespace

std::unique_ptr<Model> load_t5(Loader& in) {
  const Config c = in.config().with_defaults(kCommon).with_defaults(R"({
      "vocab_size": 32128, "d_ff": 2048, "num_layers": 6, "num_heads": 8, "feed_forward_proj": "relu"})");
  // Version 5 of `transformers` writes that every T5 is tied, and says in a key of its own what that used to mean.
  return t5_like(in, c, c["scale_decoder_outputs"].flag(c["tie_word_embeddings"].flag()));
}

std::unique_ptr<Model> load_mt5(Loader& in) {
  const Config c = in.config().with_defaults(kCommon).with_defaults(R"({
      "vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6, "feed_forward_proj": "gated-gelu"})");
  return t5_like(in, c, false);
}

}  // namespace simak
