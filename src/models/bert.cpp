#include "base/fail.h"
#include "models/architectures.h"

namespace simak {

std::unique_ptr<Model> load_bert(Loader& in) {
  const Config c = in.config().with_defaults(R"({
      "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
      "intermediate_size": 3072, "hidden_act": "gelu", "max_position_embeddings": 512, "type_vocab_size": 2,
      "layer_norm_eps": 1e-12})");
  if (const Config kind = c["position_embedding_type"]; kind.text("absolute") != "absolute") {
    fail(ErrorCode::unsupported, "'{}' positions ({}) are not supported", kind.text(), kind.where());
  }
  if (c["is_decoder"].flag(false)) fail(ErrorCode::unsupported, "{} is not supported", c["is_decoder"].where());
  const int width = c["hidden_size"].count();
  const Layers layers = Layers{
      .width = width,
      .inner = c["intermediate_size"].count(),
      .heads = heads_from(c["num_attention_heads"], c["num_attention_heads"], c["head_dim"], width),
      .act = activation(c["hidden_act"]),
      .norm_style = layer_norm(c["layer_norm_eps"]),
      .names = {"self.query", "self.key", "self.value", "output.dense"},
  }.with_bias();
  const Scope m = in.base("bert");
  const Scope e = m / "embeddings";

  Stack stack{.embed = {
                  .tokens = token_table(e / "word_embeddings", c["vocab_size"].count(), width),
                  .positions = exact_table(e / "position_embeddings", c["max_position_embeddings"].count(), width),
                  .types = exact_table(e / "token_type_embeddings", c["type_vocab_size"].count(), width),
                  .norm = layers.norm(e / "LayerNorm"),
              }};
  for (int i = 0; i < c["num_hidden_layers"].count(); ++i) {
    const Scope l = m / "encoder.layer" / i;
    stack.add(post_norm(layers.self_attention(l / "attention", bidirectional()),
                        layers.norm(l / "attention.output.LayerNorm")));
    stack.add(post_norm(layers.mlp(l / "intermediate.dense", l / "output.dense"), layers.norm(l / "output.LayerNorm")));
  }
  for (const Scope& head : {m / "pooler", in / "cls", in / "classifier", in / "qa_outputs"}) head.ignore();
  return encoder_only(in, std::move(stack));
}

}  // namespace simak
