#pragma once

#include <filesystem>
#include <memory>

#include "nn/model.h"

namespace simak {

/// Loads the checkpoint in `folder`, with its sentence-transformers modules.
std::unique_ptr<Model> load_model(const std::filesystem::path& folder, Backend& ops, const Options& options);

/// How many values the checkpoint's tensors have.
double stored_values(const std::filesystem::path& folder);

struct ModelOutline {
  ModelInfo info;
  Anatomy anatomy;
};

/// What loading would find, from the config and the tensors' headers alone.
ModelOutline outline_model(const std::filesystem::path& folder, Backend& ops, const Options& options);

}  // namespace simak
