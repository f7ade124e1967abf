#include "checkpoint/transforms.h"
#include "models/architectures.h"

namespace simak {
namespace {

/// GPT-2's dense layer, whose weight is stored [inputs, outputs].
Projection conv1d(const Scope& module, int inputs, int outputs) {
  return {module.in, transpose((module / "weight").matrix(inputs, outputs)), (module / "bias").vector(outputs)};
}

}  // namespace

std::unique_ptr<Model> load_gpt2(Loader& in) {
  const Config c = in.config().with_defaults(R"({
      "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
      "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true})");
  const int width = c["n_embd"].count();
  const int inner = c["n_inner"].count(4 * width);
  const Heads heads = heads_from(c["n_head"], c["n_head"], c["head_dim"], width);
  const Act act = activation(c["activation_function"]);
  const NormStyle norm = layer_norm(c["layer_norm_epsilon"]);
  const Scope m = in.base("transformer");
  Vocabulary words = vocabulary(m / "wte", c, width);

  Stack stack{
      .embed = {.tokens = words.embeddings, .positions = exact_table(m / "wpe", c["n_positions"].count(), width)},
      .final_norm = norm.load(m / "ln_f", width)};
  for (int i = 0; i < c["n_layer"].count(); ++i) {
    const Scope l = m / "h" / i;
    SelfAttention attention(conv1d(l / "attn.c_attn", width, 3 * width), conv1d(l / "attn.c_proj", width, width), heads,
                            causal());
    if (!c["scale_attn_weights"].flag(true)) attention.scores.scale = 1;
    if (c["scale_attn_by_inverse_layer_idx"].flag(false)) attention.scores.scale /= static_cast<float>(i + 1);
    stack.add(pre_norm(norm.load(l / "ln_1", width), attention));
    stack.add(pre_norm(norm.load(l / "ln_2", width),
                       Mlp(conv1d(l / "mlp.c_fc", width, inner), act, conv1d(l / "mlp.c_proj", inner, width))));
  }
  return decoder_only(in, std::move(stack), std::move(words.head));
}

}  // namespace simak
