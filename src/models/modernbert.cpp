#include "models/architectures.h"

namespace simak {
namespace {

PoolMode classifier_pooling(const Config& name) {
  return name.choice({"cls", "mean"}) == 0 ? PoolMode::first : PoolMode::mean;
}

/// Every head begins with the same hidden layer and norm.
Vocabulary load_vocabulary(const Scope& m, const Config& c, const NormStyle& norm, int width) {
  Loader& in = *m.in;
  const Scope embeddings = m / "embeddings.tok_embeddings";
  const Scope classifier = in / "classifier";
  const Task task = saved_task(m);
  const int size = c["vocab_size"].count();
  Vocabulary words;
  if (task == Task::none && (in / "head").exists() && !classifier.exists()) {
    const TokenTables tables = token_tables(embeddings, in / "decoder", c, size, width);
    const Linear logits{tables.logits,
                        c["decoder_bias"].flag() ? in.upload((in / "decoder.bias").vector(size)) : Buffer{}};
    words = {tables.embeddings, {Task::masked_token, {.layers = {logits}}}};
  } else {
    words.embeddings = token_table(embeddings, size, width);
  }
  if (task == Task::sequence_labels)
    words.head = {task, {{classifier_pooling(c["classifier_pooling"])}, {label_layer(classifier, width)}}};
  if (task == Task::token_labels) words.head = token_labels(classifier, width);
  if (task == Task::answer_span) words.head = answer_span(classifier, width);
  if (auto& layers = words.head.head.layers; !layers.empty()) {
    const Act act = activation(c["classifier_activation"]);
    layers = {head_layer(in / "head.dense", width, act, c["classifier_bias"].flag(false)),
              norm.load(in / "head.norm", width), layers.front()};
  }
  for (const Scope& unused : {in / "head", in / "decoder", classifier}) unused.ignore();
  return words;
}

}  // namespace

std::unique_ptr<Model> load_modernbert(Loader& in) {
  const Config c = in.config().with_defaults(R"({
      "vocab_size": 50368, "hidden_size": 768, "intermediate_size": 1152, "num_hidden_layers": 22,
      "num_attention_heads": 12, "hidden_activation": "gelu", "max_position_embeddings": 8192, "norm_eps": 1e-5,
      "global_rope_theta": 160000, "local_rope_theta": 10000, "local_attention": 128, "global_attn_every_n_layers": 3,
      "decoder_bias": true, "classifier_pooling": "cls", "classifier_activation": "gelu", "tie_word_embeddings": true})");
  const int width = c["hidden_size"].count();
  const int inner = c["intermediate_size"].count();
  const Heads heads = heads_from(c["num_attention_heads"], width);
  const NormStyle norm = layer_norm(c["norm_eps"], c["norm_bias"].flag(false));
  const bool attention_bias = c["attention_bias"].flag(false);
  const bool mlp_bias = c["mlp_bias"].flag(false);
  const Config local_theta = c[c["local_rope_theta"] ? "local_rope_theta" : "global_rope_theta"];
  const auto global = rope_from(in, c, rope_settings(c, "full_attention", c["global_rope_theta"], true), heads.dim);
  const auto local = rope_from(in, c, rope_settings(c, "sliding_attention", local_theta, true), heads.dim);
  const Scope m = in.base({"model"});
  const Vocabulary words = load_vocabulary(m, c, norm, width);

  Stack stack{.embed = {.tokens = words.embeddings, .norm = norm.load(m / "embeddings.norm", width)},
              .final_norm = norm.load(m / "final_norm", width)};
  for (int i = 0; i < c["num_hidden_layers"].count(); ++i) {
    const Scope l = m / "layers" / i;
    const bool is_local = slides(c, i, i % c["global_attn_every_n_layers"].count() != 0);
    SelfAttention attention(projection(l / "attn.Wqkv", width, 3 * width, attention_bias),
                            projection(l / "attn.Wo", width, width, attention_bias), heads,
                            is_local ? centred(c["local_attention"]) : bidirectional());
    attention.rope = is_local ? local : global;
    // The first layer's input has just been through the embeddings' norm.
    stack.add(pre_norm(i == 0 ? std::nullopt : std::optional(norm.load(l / "attn_norm", width)), attention));
    stack.add(pre_norm(norm.load(l / "mlp_norm", width),
                       Mlp(projection(l / "mlp.Wi", width, 2 * inner, mlp_bias), activation(c["hidden_activation"]),
                           projection(l / "mlp.Wo", inner, width, mlp_bias))));
  }
  return encoder_only(in, std::move(stack), words.head);
}

}  // namespace simak
