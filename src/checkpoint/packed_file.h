#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/memory.h"

namespace simak {

/// A weight as a backend packed it. Wrong bytes can give wrong numbers, but never a wrong address.
struct PackedBytes {
  std::array<std::int32_t, 4> shape{};  ///< Whatever tells it from another weight.
  std::uint64_t size = 0;
  Memory bytes;
};

/// One model's weights, as an entry of the weight cache. Numbers are in this machine's byte order.
struct PackedFile {
  std::string description;
  std::vector<PackedBytes> weights;

  /// Maps a file, whose weights then lie in the mapping. Empty if it is missing or damaged, or describes something
  /// else.
  static std::optional<PackedFile> map(const std::filesystem::path& path, const std::string& description, int threads);
  /// Without reading the weights.
  static std::optional<std::string> description_of(const std::filesystem::path& path);

  [[nodiscard]] std::uint64_t size() const;
  /// Returns whether all of it was written.
  [[nodiscard]] bool write(const std::filesystem::path& path, int threads = 1) const;
};

}  // namespace simak
