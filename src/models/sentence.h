#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "nn/model.h"

// The modules that sentence-transformers puts after a model, listed in modules.json.

namespace simak {

struct SentenceModule {
  Config entry;
  std::string type;              ///< Its Python class, without the package, which has moved between versions.
  std::filesystem::path folder;  ///< Within the model's.
};

/// None if the model has no such list.
std::vector<SentenceModule> sentence_modules(const std::filesystem::path& folder);

/// Where the model's own files are. Early sentence-transformers models have them in a subfolder.
std::filesystem::path transformer_folder(const std::filesystem::path& folder);

/// Pooling, Dense, LayerNorm and Normalize. With no modules: the mean of the tokens, or a decoder's last token.
Head embedding_head(const std::filesystem::path& folder, ModelInfo& info, Backend& ops);

}  // namespace simak
