#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace simak::hub {

struct RepoFile {
  std::uint64_t size = 0;
  std::string git_hash;  ///< SHA-1 of its git blob.
  std::string sha256;    ///< Of its content, if it is kept in Git LFS.
  std::string xet_hash;  ///< Only passed on to `huggingface_hub`.

  /// Its checksum, which is also its name in the cache.
  [[nodiscard]] const std::string& etag() const { return sha256.empty() ? git_hash : sha256; }
};

/// The files of one commit, by path.
using Listing = std::map<std::string, RepoFile, std::less<>>;

/// Adds the files in one page of the hub's `tree` reply. Returns false if the hub hid their checksums, as it does for
/// a gated model.
bool read_tree_page(std::string_view json, Listing& listing);
/// The commit in the hub's `revision` reply.
std::string read_commit(std::string_view json);

/// To and from the `trees/COMMIT.json` of `huggingface_hub`. A damaged one reads as nothing.
std::string write_stored_listing(const Listing& listing);
std::optional<Listing> read_stored_listing(std::string_view json);

}  // namespace simak::hub
