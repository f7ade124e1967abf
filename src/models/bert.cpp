#include "base/fail.h"
#include "models/architectures.h"
#include "nn/relative_bias.h"

// BERT, and RoBERTa and MPNet, which change little but its positions.

namespace simak {
namespace {

Config with_bert_defaults(const Config& config) {
  if (const Config kind = config["position_embedding_type"]; kind.text("absolute") != "absolute") {
    fail(ErrorCode::unsupported, "'{}' positions ({}) are not supported", kind.text(), kind.where());
  }
  refuse(config["is_decoder"]);
  return config.with_defaults(R"({
      "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
      "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512, "type_vocab_size": 2,
      "layer_norm_eps": 1e-12, "tie_word_embeddings": true})");
}

Layers bert_layers(const Config& c, AttentionNames names = {"self.query", "self.key", "self.value", "output.dense"}) {
  const int width = c["hidden_size"].count();
  const Layers layers{
      .width = width,
      .inner = c["intermediate_size"].count(),
      .heads = heads_from(c["num_attention_heads"], width),
      .act = activation(c["hidden_act"]),
      .norm_style = layer_norm(c["layer_norm_eps"]),
      .names = names,
  };
  return layers.with_bias();
}

Stack bert_stack(const Scope& m, const Config& c, const Layers& layers, Weight tokens,
                 std::string_view attention_norm = "output.LayerNorm", const Buffer& bias = {}) {
  const Scope e = m / "embeddings";
  const int positions = c["max_position_embeddings"].count();
  Stack stack;
  stack.embed.tokens = std::move(tokens);
  stack.embed.positions.table = exact_table(e / "position_embeddings", positions, layers.width);
  stack.embed.norm = layers.norm(e / "LayerNorm");
  if (const Config types = c["type_vocab_size"]) {
    stack.embed.types = exact_table(e / "token_type_embeddings", types.count(), layers.width);
  }
  for (int i = 0; i < c["num_hidden_layers"].count(); ++i) {
    const Scope l = m / "encoder.layer" / i;
    SelfAttention attention = layers.self_attention(l / "attention", bidirectional());
    attention.scores.bias = bias;
    stack.add(post_norm(attention, layers.norm(l / "attention" / attention_norm)));
    stack.add(post_norm(layers.mlp(l / "intermediate.dense", l / "output.dense"), layers.norm(l / "output.LayerNorm")));
  }
  return stack;
}

EncoderHeads roberta_heads(Loader& in) {
  const Scope h = in / "lm_head";
  return {.masked = {h / "dense", Act::gelu_erf, h / "layer_norm", h / "decoder", h / "bias"},
          .sequence = {in / "classifier.dense", Act::tanh, in / "classifier.out_proj"}};
}

}  // namespace

std::unique_ptr<Model> load_bert(Loader& in) {
  const Config c = with_bert_defaults(in.config());
  const Layers layers = bert_layers(c);
  const Scope m = in.base({"bert"});
  const Scope h = in / "cls.predictions";
  const EncoderHeads heads{
      .masked = {h / "transform.dense", layers.act, h / "transform.LayerNorm", h / "decoder", h / "bias"},
      .sequence = {m / "pooler.dense", Act::tanh, in / "classifier"}};
  const Vocabulary words = encoder_vocabulary(m, c, layers, heads);
  (in / "cls").ignore();
  return encoder_only(in, bert_stack(m, c, layers, words.embeddings), words.head);
}

std::unique_ptr<Model> load_roberta(Loader& in) {
  const Config c = with_bert_defaults(
      in.info.architecture == "roberta" ? in.config().with_defaults(R"({"vocab_size": 50265})") : in.config());
  const Layers layers = bert_layers(c);
  const Scope m = in.base({"roberta"});
  const Vocabulary words = encoder_vocabulary(m, c, layers, roberta_heads(in));
  Stack stack = bert_stack(m, c, layers, words.embeddings);
  stack.embed.positions = after_padding(stack.embed.positions.table, c["pad_token_id"].integer(1));
  return encoder_only(in, std::move(stack), words.head);
}

std::unique_ptr<Model> load_mpnet(Loader& in) {
  // `transformers` fixes these, whatever the config says.
  constexpr int kPadding = 1;
  constexpr int kBuckets = 32;
  constexpr int kMaxDistance = 128;
  const Config c = with_bert_defaults(in.config().with_defaults(R"({"vocab_size": 30527})"))
                       .with_overrides(R"({"type_vocab_size": null})");
  if (const Config buckets = c["relative_attention_num_buckets"]; buckets.count(kBuckets) != kBuckets) {
    fail(ErrorCode::unsupported, "{} is {}, and only {} is supported", buckets.where(), buckets.count(), kBuckets);
  }
  const Layers layers = bert_layers(c, {"attn.q", "attn.k", "attn.v", "attn.o"});
  const Scope m = in.base({"mpnet"});
  const Vocabulary words = encoder_vocabulary(m, c, layers, roberta_heads(in));
  in.anatomy.note("positions", "learned, and relative bias");
  const Buffer bias =
      relative_bias(m / "encoder.relative_attention_bias", layers.heads.query, kBuckets, kMaxDistance, false);
  Stack stack = bert_stack(m, c, layers, words.embeddings, "LayerNorm", bias);
  stack.embed.positions = after_padding(stack.embed.positions.table, kPadding);
  return encoder_only(in, std::move(stack), words.head);
}

}  // namespace simak
