#include "hub/listing.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "hub/model_id.h"

namespace simak::hub {
namespace {

// Not `Config`, whose ordered objects are slow with a repository's thousands of keys.
using Json = nlohmann::json;

/// Checksums become file names, so nothing else may pass for one.
bool has_valid_hashes(const RepoFile& file) {
  return is_hash(file.git_hash, 40) && (file.sha256.empty() || is_hash(file.sha256, 64));
}

std::string optional_text(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<std::string>() : "";
}

[[noreturn]] void fail_reply() {
  fail(ErrorCode::io_failure, "the reply is not a Hugging Face hub's; check HF_ENDPOINT and any proxy or sign-in page");
}

}  // namespace

bool read_tree_page(std::string_view json, Listing& listing) try {
  const Json page = Json::parse(json);
  if (!page.is_array()) fail_reply();
  for (const Json& entry : page) {
    if (entry.at("type") != "file") continue;
    const bool is_lfs = entry.contains("lfs") && !entry["lfs"].is_null();
    const std::string path = entry.at("path");
    RepoFile file{.size = (is_lfs ? entry["lfs"] : entry).at("size"),
                  .git_hash = entry.at("oid"),
                  .sha256 = is_lfs ? entry["lfs"].at("oid").get<std::string>() : "",
                  .xet_hash = optional_text(entry, "xetHash")};
    if (file.etag().starts_with('*')) return false;
    if (!has_valid_hashes(file)) fail(ErrorCode::io_failure, "the hub lists {:?} with an invalid checksum", path);
    if (!is_hash(file.xet_hash, 64)) file.xet_hash.clear();
    listing[path] = std::move(file);
  }
  return true;
} catch (const Json::exception&) {
  fail_reply();
}

std::string read_commit(std::string_view json) try {
  std::string commit = Json::parse(json).at("sha");
  if (!is_commit(commit)) fail_reply();
  return commit;
} catch (const Json::exception&) {
  fail_reply();
}

std::string write_stored_listing(const Listing& listing) {
  Json files = Json::object();
  for (const auto& [path, file] : listing) {
    Json& entry = files[path];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_hash;
    if (!file.sha256.empty()) {
      entry["lfs_sha256"] = file.sha256;
      entry["lfs_size"] = file.size;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return Json{{"format_version", 1}, {"files", std::move(files)}}.dump(1);
}

std::optional<Listing> read_stored_listing(std::string_view json) try {
  const Json stored = Json::parse(json);
  if (stored.at("format_version") != 1) return std::nullopt;
  Listing listing;
  for (const auto& [path, entry] : stored.at("files").get_ref<const Json::object_t&>()) {
    RepoFile file{
        .size = entry.at("size"), .git_hash = entry.at("blob_id"), .sha256 = optional_text(entry, "lfs_sha256")};
    if (!has_valid_hashes(file)) return std::nullopt;
    listing[path] = std::move(file);
  }
  return listing;
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace simak::hub
