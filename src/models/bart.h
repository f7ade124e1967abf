#pragma once

#include <functional>

#include "models/architectures.h"

// The original Transformer, as BART and the translation models store it.

namespace simak {

inline constexpr NormStyle kBartNorm{.kind = NormKind::layer, .epsilon = 1e-5, .bias = true};

enum class NormPlace {
  after_sum,  ///< "Add and Norm".
  before,     ///< With one more at the end of each stack.
};

/// Loads what the encoder or the decoder adds to its tokens, from that stack's module.
using EmbeddingsOf = std::function<Embeddings(const Scope& stack, bool decoder)>;

Config with_bart_defaults(const Config& config);

std::unique_ptr<Model> bart_like(Loader& in, const Config& c, NormPlace norms, const EmbeddingsOf& embeddings_of);

}  // namespace simak
