#pragma once

#include <functional>

#include "models/architectures.h"

// What the decoders that follow Llama have in common: RMS norms before each branch, RoPE and a gated network.

namespace simak {

/// Adds Llama's own defaults, for the keys that a family does not set otherwise.
Config with_llama_defaults(const Config& config);

/// The layers that a config describes, with no biases.
Layers llama_layers(const Config& c, const Config& act);

/// A window of `sliding_window` tokens if the layer `slides`, and else the whole past.
Mask llama_mask(const Config& c, int layer, bool slides_by_default);

/// Loads the attention of one layer, from its module.
using AttentionOf = std::function<SelfAttention(const Scope& module, int layer)>;
/// Loads a layer's feed-forward network.
using MlpOf = std::function<Mlp(const Layers& layers, const Scope& module)>;

Mlp llama_mlp(const Layers& layers, const Scope& module);

std::unique_ptr<Model> llama_like(Loader& in, const Config& c, const Layers& layers, const AttentionOf& attention_of,
                                  const MlpOf& mlp_of = llama_mlp);

}  // namespace simak
