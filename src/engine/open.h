#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/runner.h"

// Where options and folders become a backend and models: the one place that knows them all.

namespace simak {

std::unique_ptr<Backend> open_backend(const Options& options);
/// Loads the checkpoints in `folders` on one device, which lives for as long as any of the results.
/// `draft` is the folder of `options.draft`.
std::vector<std::shared_ptr<Runner>> open_runners(std::span<const std::filesystem::path> folders,
                                                  const Options& options,
                                                  const std::optional<std::filesystem::path>& draft = {});
/// Describes a checkpoint, and loads nothing.
Inspection inspect_folder(const std::filesystem::path& folder, const InspectRequest& request);

}  // namespace simak
