#pragma once

#include <filesystem>

#include "nn/model.h"

// The modules that sentence-transformers puts after a model, listed in modules.json.

namespace simak {

/// Where the model's own files are. Early sentence-transformers models have them in a subfolder.
std::filesystem::path transformer_folder(const std::filesystem::path& folder);

/// Pooling, Dense, LayerNorm and Normalize. With no modules: the mean of the tokens, or a decoder's last token.
Head embedding_head(const std::filesystem::path& folder, ModelInfo& info, Backend& ops);

}  // namespace simak
