#include "models/architectures.h"

namespace simak {

std::unique_ptr<Model> load_llama(Loader& in) {
  const Config c = in.config().with_defaults(R"({
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
      "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
      "tie_word_embeddings": false})");
  const int width = c["hidden_size"].count();
  const Layers layers{
      .width = width,
      .inner = c["intermediate_size"].count(),
      .heads = heads_from(c["num_attention_heads"], c["num_key_value_heads"], c["head_dim"], width),
      .act = activation(c["hidden_act"]),
      .norm_style = rms_norm(c["rms_norm_eps"]),
      .qkv_bias = c["attention_bias"].flag(false),
      .out_bias = c["attention_bias"].flag(false),
      .mlp_bias = c["mlp_bias"].flag(false),
  };
  const auto rope = rope_from(in, c, layers.heads.dim);
  const Scope m = in.base("model");
  Vocabulary words = vocabulary(m / "embed_tokens", c, width);

  Stack stack{.embed = {words.embeddings}, .final_norm = layers.norm(m / "norm")};
  for (int i = 0; i < c["num_hidden_layers"].count(); ++i) {
    const Scope l = m / "layers" / i;
    SelfAttention attention = layers.self_attention(l / "self_attn", causal());
    attention.rope = rope;
    stack.add(pre_norm(layers.norm(l / "input_layernorm"), attention));
    stack.add(pre_norm(layers.norm(l / "post_attention_layernorm"),
                       layers.gated_mlp(l / "mlp.gate_proj", l / "mlp.up_proj", l / "mlp.down_proj")));
  }
  return decoder_only(in, std::move(stack), std::move(words.head));
}

}  // namespace simak
