#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "hub/listing.h"

struct rhash_context;  // NOLINT(readability-identifier-naming)

namespace simak::hub {

/// A file on its way into the cache, hashed as it grows. It carries on from what an earlier run left at its path.
class PartialBlob {
 public:
  PartialBlob(std::filesystem::path path, RepoFile file);
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;
  /// Keeps what has arrived for the next run.
  ~PartialBlob();

  [[nodiscard]] std::uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  /// Whether the content has the listed checksum. After this, only `clear` or `publish` may follow.
  bool verify();
  void publish(const std::filesystem::path& blob);

 private:
  void restart_hash();

  std::filesystem::path path_;
  RepoFile file_;
  std::unique_ptr<rhash_context, void (*)(rhash_context*)> hash_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

/// Reports that the cache cannot be written to, with the `errno` that says why.
[[noreturn]] void fail_writing(const std::filesystem::path& path, int error);

}  // namespace simak::hub
