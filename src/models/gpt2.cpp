#include "checkpoint/transforms.h"
#include "models/architectures.h"

// GPT-2, and StarCoder's GPTBigCode, which may have one key and value for all heads.

namespace simak {
namespace {

using Dense = Projection (*)(const Scope& module, int inputs, int outputs);

/// GPT-2's dense layer, whose weight is stored [inputs, outputs].
Projection conv1d(const Scope& module, int inputs, int outputs) {
  return {module.in, transpose((module / "weight").matrix(inputs, outputs)), (module / "bias").vector(outputs)};
}

Projection biased(const Scope& module, int inputs, int outputs) { return projection(module, inputs, outputs, true); }

/// From the query, key and value of each head in turn, to all queries, all keys and all values.
Projection by_role(const Projection& qkv, Heads heads) {
  std::vector<Projection> parts;
  for (int role = 0; role < 3; ++role) {
    for (int head = 0; head < heads.query; ++head) parts.push_back(qkv.slice((3 * head + role) * heads.dim, heads.dim));
  }
  return join(parts);
}

/// `attention_of(module, heads, layer)` loads a layer's attention.
template <class AttentionOf>
std::unique_ptr<Model> gpt_like(Loader& in, Dense dense, AttentionOf attention_of) {
  const Config c = in.config().with_defaults(R"({
      "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
      "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true})");
  refuse(c["add_cross_attention"]);
  const int width = c["n_embd"].count();
  const int inner = c["n_inner"].count(4 * width);
  const Heads heads = heads_from(c["n_head"], width);
  const Act act = activation(c["activation_function"]);
  const NormStyle norm = layer_norm(c["layer_norm_epsilon"]);
  const Scope m = in.base({"transformer"});
  const Vocabulary words = decoder_vocabulary(m, "wte", c, width);
  for (const Scope& unused : {m / "bias", in / "multiple_choice_head"}) unused.ignore();

  Stack stack{.embed = {words.embeddings}, .final_norm = norm.load(m / "ln_f", width)};
  stack.embed.positions.table = exact_table(m / "wpe", c["n_positions"].count(), width);
  for (int i = 0; i < c["n_layer"].count(); ++i) {
    const Scope l = m / "h" / i;
    stack.add(pre_norm(norm.load(l / "ln_1", width), attention_of(l / "attn", heads, i)));
    stack.add(pre_norm(norm.load(l / "ln_2", width),
                       Mlp(dense(l / "mlp.c_fc", width, inner), act, dense(l / "mlp.c_proj", inner, width))));
  }
  return decoder_only(in, std::move(stack), words.head);
}

}  // namespace

std::unique_ptr<Model> load_gpt2(Loader& in) {
  // Its logits are near -100, and bfloat16 would lose their differences.
  in.fine_roles = {Role::logits, Role::tokens};
  const Config& c = in.config();
  return gpt_like(in, conv1d, [&](const Scope& a, Heads heads, int layer) {
    const int width = heads.query * heads.dim;
    SelfAttention attention(conv1d(a / "c_attn", width, 3 * width), conv1d(a / "c_proj", width, width), heads,
                            causal());
    if (!c["scale_attn_weights"].flag(true)) attention.scores.scale = 1;
    if (c["scale_attn_by_inverse_layer_idx"].flag(false)) attention.scores.scale /= static_cast<float>(layer + 1);
    return attention;
  });
}

std::unique_ptr<Model> load_gpt_bigcode(Loader& in) {
  const Config& c = in.config();
  return gpt_like(in, biased, [&](const Scope& a, Heads heads, int /*layer*/) {
    const int width = heads.query * heads.dim;
    if (c["multi_query"].flag(true)) heads.kv = 1;
    const Projection qkv = biased(a / "c_attn", width, width + 2 * heads.kv * heads.dim);
    SelfAttention attention(heads.kv == 1 ? qkv : by_role(qkv, heads), biased(a / "c_proj", width, width), heads,
                            causal());
    if (!c["scale_attn_weights"].flag(true)) attention.scores.scale = 1;
    return attention;
  });
}

}  // namespace simak
