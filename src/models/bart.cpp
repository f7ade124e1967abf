#include "models/bart.h"

#include <cmath>

#include "base/fail.h"

namespace simak {
namespace {

Stack load_stack(const Scope& s, const Config& c, NormPlace norms, Embeddings embed, Weight tokens, bool decoder) {
  const std::string side = decoder ? "decoder" : "encoder";
  const int width = c["d_model"].count();
  const Layers layers =
      Layers{
          .width = width,
          .inner = c[side + "_ffn_dim"].count(),
          .heads = heads_from(c[side + "_attention_heads"], width),
          .act = activation(c["activation_function"]),
          .norm_style = kBartNorm,
          .names = {.out = "out_proj"},
      }
          .with_bias();
  embed.tokens = std::move(tokens);
  if (c["scale_embedding"].flag(false)) embed.scale = std::sqrt(static_cast<float>(width));
  (s / "version").ignore();  // fairseq's.

  Stack stack{.embed = std::move(embed)};
  const auto add = [&](const auto& branch, const Scope& norm) {
    stack.add(norms == NormPlace::before ? pre_norm(layers.norm(norm), branch) : post_norm(branch, layers.norm(norm)));
  };
  for (int i = 0; i < c[side + "_layers"].count(); ++i) {
    const Scope l = s / "layers" / i;
    add(layers.self_attention(l / "self_attn", decoder ? causal() : bidirectional()), l / "self_attn_layer_norm");
    if (decoder) add(layers.cross_attention(l / "encoder_attn"), l / "encoder_attn_layer_norm");
    add(layers.mlp(l / "fc1", l / "fc2"), l / "final_layer_norm");
  }
  if (norms == NormPlace::before) stack.final_norm = layers.norm(s / "layer_norm");
  return stack;
}

/// Some Marian models have a vocabulary for each language.
SharedVocabulary two_vocabularies(const Scope& m, const Config& c, int width) {
  const int source_size = c["vocab_size"].count();
  const int target_size = c["decoder_vocab_size"].count(source_size);
  const TokenTables target = token_tables(m / "decoder.embed_tokens", *m.in / "lm_head", c, target_size, width);
  (m / "shared").ignore();
  return {token_table(m / "encoder.embed_tokens", source_size, width), target.embeddings, target.logits};
}

std::unique_ptr<Model> with_learned_positions(Loader& in, NormPlace norms) {
  constexpr int kUnusedRows = 2;
  const Config c = with_bart_defaults(in.config());
  const int width = c["d_model"].count();
  return bart_like(in, c, norms, [&](const Scope& s, bool /*decoder*/) {
    const int rows = kUnusedRows + c["max_position_embeddings"].count();
    const PositionTable positions{exact_table(s / "embed_positions", rows, width), kUnusedRows};
    return Embeddings{.positions = positions, .norm = kBartNorm.load(s / "layernorm_embedding", width)};
  });
}

}  // namespace

Config with_bart_defaults(const Config& config) {
  return config.with_defaults(R"({
      "vocab_size": 50265, "max_position_embeddings": 1024, "d_model": 1024, "activation_function": "gelu",
      "encoder_layers": 12, "encoder_ffn_dim": 4096, "encoder_attention_heads": 16,
      "decoder_layers": 12, "decoder_ffn_dim": 4096, "decoder_attention_heads": 16, "tie_word_embeddings": true})");
}

std::unique_ptr<Model> bart_like(Loader& in, const Config& c, NormPlace norms, const EmbeddingsOf& embeddings_of) {
  if (in.saved_as("ForCausalLM")) {
    fail(ErrorCode::unsupported, "the decoder alone (ForCausalLM, {}) is not supported", c["architectures"].where());
  }
  const int width = c["d_model"].count();
  const Scope m = in.base({"model"});
  const Task task = saved_task(m);
  const SharedVocabulary words = c["share_encoder_decoder_embeddings"].flag(true)
                                     ? shared_vocabulary(m, c, width, task == Task::none)
                                     : two_vocabularies(m, c, width);
  Linear logits{words.logits};
  const Scope bias = in / "final_logits_bias";
  if (logits.weight && bias.exists()) logits.bias = in.upload(bias.vector(logits.weight->outputs));
  bias.ignore();

  Stack encoder = load_stack(m / "encoder", c, norms, embeddings_of(m / "encoder", false), words.source, false);
  Stack decoder = load_stack(m / "decoder", c, norms, embeddings_of(m / "decoder", true), words.target, true);
  return encoder_decoder(in, std::move(encoder), std::move(decoder),
                         task == Task::none ? next_token(logits) : encoder_decoder_head(in, task, width));
}

std::unique_ptr<Model> load_bart(Loader& in) { return with_learned_positions(in, NormPlace::after_sum); }

std::unique_ptr<Model> load_mbart(Loader& in) { return with_learned_positions(in, NormPlace::before); }

}  // namespace simak
