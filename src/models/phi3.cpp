#include "models/llama.h"

namespace simak {

/// Llama with its projections stored already joined, and usually with LongRoPE.
std::unique_ptr<Model> load_phi3(Loader& in) {
  const Config c = with_llama_defaults(in.config().with_defaults(R"({
      "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "max_position_embeddings": 4096,
      "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})"));
  const Layers layers = llama_layers(c, c["hidden_act"]);
  const int width = layers.width;
  const Heads heads = layers.heads;
  RopeSettings settings = rope_settings(c);
  if (const std::string type = settings.type().text(""); type == "su" || type == "yarn") {  // Its earlier names.
    settings.parameters = settings.parameters.with_overrides(R"({"rope_type": "longrope"})");
  }
  const auto rope = rope_from(in, c, settings, heads.dim);

  const auto attention_of = [&](const Scope& a, int /*layer*/) {
    SelfAttention attention(projection(a / "qkv_proj", width, (heads.query + 2 * heads.kv) * heads.dim, false),
                            projection(a / "o_proj", heads.query * heads.dim, width, false), heads,
                            c["sliding_window"] ? causal(c["sliding_window"].count()) : causal());
    attention.rope = rope;
    return attention;
  };
  return llama_like(in, c, layers, attention_of, [](const Layers& sizes, const Scope& f) {
    return Mlp(projection(f / "gate_up_proj", sizes.width, 2 * sizes.inner, false), sizes.act,
               projection(f / "down_proj", sizes.inner, sizes.width, false));
  });
}

}  // namespace simak
