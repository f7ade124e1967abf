#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "hub/listing.h"
#include "hub/partial_blob.h"

namespace simak::hub {

/// One repository's folder in the Hugging Face cache. The layout and the locks are those of `huggingface_hub`, so both
/// can use it at once, and every change is atomic.
class RepoCache {
 public:
  RepoCache(const std::filesystem::path& root, const std::string& repo);

  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;

  /// The commit that `revision` named when it was last downloaded.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  void store_revision(const std::string& revision, const std::string& commit) const;

  [[nodiscard]] std::optional<Listing> listing(const std::string& commit) const;
  void store_listing(const std::string& commit, const Listing& listing) const;
  /// The paths that the snapshot holds, without sizes or checksums.
  [[nodiscard]] Listing present_files(const std::string& commit) const;

  [[nodiscard]] bool has(const std::string& commit, const std::string& path, const RepoFile& file) const;
  /// Puts a file into a snapshot. `download` fills and checks its blob, unless that is there or another process brings
  /// it.
  void add(const std::string& commit, const std::string& path, const RepoFile& file,
           const std::function<void(PartialBlob&)>& download) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path folder_;
};

}  // namespace simak::hub
