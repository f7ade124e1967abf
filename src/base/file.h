#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace simak {

/// One of a model's files, open for reading from any thread. It is read and not mapped, so it adds nothing to the
/// resident size, and a file that shrinks meanwhile gives an error instead of SIGBUS.
class File {
 public:
  explicit File(std::filesystem::path path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Fills all of `out`, or throws.
  void read(std::uint64_t offset, std::span<std::byte> out) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

std::string read_file(const std::filesystem::path& path);

}  // namespace simak
