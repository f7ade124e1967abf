#include "models/architectures.h"

namespace simak {

std::unique_ptr<Model> load_distilbert(Loader& in) {
  const Config c = in.config().with_defaults(R"({
      "vocab_size": 30522, "max_position_embeddings": 512, "n_layers": 6, "n_heads": 12, "dim": 768,
      "hidden_dim": 3072, "activation": "gelu", "tie_word_embeddings": true})");
  const int width = c["dim"].count();
  const Layers layers =
      Layers{
          .width = width,
          .inner = c["hidden_dim"].count(),
          .heads = heads_from(c["n_heads"], width),
          .act = activation(c["activation"]),
          .norm_style = {.kind = NormKind::layer, .epsilon = 1e-12, .bias = true},
          .names = {"q_lin", "k_lin", "v_lin", "out_lin"},
      }
          .with_bias();
  const Scope m = in.base({"distilbert"});
  const Scope logits = in / "vocab_projector";
  const EncoderHeads heads{
      .masked = {in / "vocab_transform", layers.act, in / "vocab_layer_norm", logits, logits / "bias"},
      .sequence = {in / "pre_classifier", Act::relu, in / "classifier"}};
  const Vocabulary words = encoder_vocabulary(m, c, layers, heads);

  const Scope e = m / "embeddings";
  Stack stack;
  stack.embed.tokens = words.embeddings;
  // With `sinusoidal_pos_embds` the positions are stored all the same.
  stack.embed.positions.table = exact_table(e / "position_embeddings", c["max_position_embeddings"].count(), width);
  stack.embed.norm = layers.norm(e / "LayerNorm");
  for (int i = 0; i < c["n_layers"].count(); ++i) {
    const Scope l = m / "transformer.layer" / i;
    stack.add(post_norm(layers.self_attention(l / "attention", bidirectional()), layers.norm(l / "sa_layer_norm")));
    stack.add(post_norm(layers.mlp(l / "ffn.lin1", l / "ffn.lin2"), layers.norm(l / "output_layer_norm")));
  }
  return encoder_only(in, std::move(stack), words.head);
}

}  // namespace simak
