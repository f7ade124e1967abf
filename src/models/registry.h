#pragma once

#include <filesystem>
#include <memory>

#include "nn/model.h"

namespace simak {

/// Loads the checkpoint in `folder`, with its sentence-transformers modules.
std::unique_ptr<Model> load_model(const std::filesystem::path& folder, Backend& ops, const Options& options);

}  // namespace simak
