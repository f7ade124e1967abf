#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "simak/request.h"

namespace simak::hub {

enum class Files { tokenizer, all };

enum class Freshness {
  cached,  ///< A complete cached copy is used without asking the hub.
  latest,  ///< The hub is asked which commit the revision names now.
};

/// The folder of `model`, which is a folder itself or a Hugging Face id (`org/name[@revision]`). What an id needs is
/// downloaded into the standard Hugging Face cache.
std::filesystem::path locate(const std::string& model, Files files, Freshness freshness,
                             const DownloadProgress& on_download);

/// Calls `use` with a folder that has the model's config and the headers of its weights. If the model is not cached and
/// has safetensors, that is a temporary folder, whose files have holes in place of their values.
void with_headers(const std::string& model, const DownloadProgress& on_download,
                  const std::function<void(const std::filesystem::path&)>& use);

}  // namespace simak::hub
