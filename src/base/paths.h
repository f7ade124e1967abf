#pragma once

#include <algorithm>
#include <filesystem>

namespace simak {

/// A dangling link counts: it is a damaged file, not an absent one.
inline bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return exists(symlink_status(path, ignored));
}

/// Whether a path that one of a model's files names could lead out of the model's folder.
inline bool leaves_folder(const std::filesystem::path& path) {
  return path.is_absolute() || std::ranges::contains(path, "..");
}

}  // namespace simak
