#include <fmt/format.h>

#include <cmath>

#include "models/architectures.h"
#include "nn/relative_bias.h"

namespace simak {
namespace {

constexpr std::string_view kGated = "gated-";

/// "gated-gelu" means the tanh form, though "gelu" alone does not.
Act feed_forward_activation(const Config& c) {
  std::string name = c["feed_forward_proj"].text();
  if (name == "gated-gelu") return Act::gelu_tanh;
  if (name.starts_with(kGated)) name.erase(0, kGated.size());
  return activation(c.with_overrides(fmt::format(R"({{"feed_forward_proj": {:?}}})", name))["feed_forward_proj"]);
}

Stack load_stack(const Scope& s, const Config& c, const Layers& layers, Weight tokens, bool decoder) {
  const Scope first = s / "block.0.layer";
  const Buffer bias = relative_bias(first / "0.SelfAttention.relative_attention_bias", layers.heads.query,
                                    c["relative_attention_num_buckets"].count(),
                                    c["relative_attention_max_distance"].count(), decoder);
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

}  // namespace

std::unique_ptr<Model> load_t5(Loader& in) {
  const Config c = in.config().with_defaults(R"({
      "vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_heads": 8,
      "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128, "layer_norm_epsilon": 1e-6,
      "feed_forward_proj": "relu", "tie_word_embeddings": true})");
  const int width = c["d_model"].count();
  const Layers layers{
      .width = width,
      .inner = c["d_ff"].count(),
      .heads = heads_from(c["num_heads"], c["num_heads"], c["d_kv"], width),
      .act = feed_forward_activation(c),
      .norm_style = rms_norm(c["layer_norm_epsilon"]),
      .names = {"q", "k", "v", "o"},
  };
  const int size = c["vocab_size"].count();
  const bool tied = c["tie_word_embeddings"].flag();
  const bool encoder_alone = in.saved_as("EncoderModel");
  std::vector<Scope> tables{in / "shared", in / "encoder.embed_tokens", in / "decoder.embed_tokens"};
  if (tied) tables.push_back(in / "lm_head");
  const std::vector<Weight> words = in.tied(tables, size, width);

  Stack encoder = load_stack(in / "encoder", c, layers, words[1], false);
  if (encoder_alone) return encoder_only(in, std::move(encoder));
  Linear logits{tied ? words[3] : token_table(in / "lm_head", size, width)};
  // Version 5 of `transformers` writes that every T5 is tied, and says in a key of its own what that used to mean.
  if (c["scale_decoder_outputs"].flag(tied)) logits.scale = 1 / std::sqrt(static_cast<float>(width));
  return encoder_decoder(in, std::move(encoder), load_stack(in / "decoder", c, layers, words[2], true),
                         next_token(logits));
}

}  // namespace simak
