#include "hub/hub.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "hub/cache.h"
#include "hub/client.h"
#include "hub/environment.h"
#include "hub/model_id.h"
#include "hub/outline.h"
#include "hub/selection.h"

namespace simak::hub {
namespace {

namespace fs = std::filesystem;

/// What the cache holds of a revision.
struct CachedCopy {
  std::string commit;
  std::vector<std::string> missing;
  /// Nothing is known to be missing.
  bool is_usable = false;
  /// It was checked against the commit's listing. Python stores none when it fetches single files.
  bool is_complete = false;
};

/// Runs `action`, and says in its errors what was being fetched.
template <class Action>
auto naming(std::string_view what, Action action) try {
  return action();
} catch (const Error& error) {
  if (error.code() == ErrorCode::cancelled) throw;
  fail(error.code(), "cannot get {}: {}", what, error.what());
}

class Locator {
 public:
  Locator(ModelId id, Files files, DownloadProgress on_download)
      : id_(std::move(id)), files_(files), on_download_(std::move(on_download)), cache_(cache_folder(), id_.repo) {}

  fs::path locate(Freshness freshness) {
    const std::optional<CachedCopy> copy = inspect_cache();
    if (is_offline()) {
      if (!copy || !copy->is_usable) fail_offline(copy);
      return cache_.snapshot(copy->commit);
    }
    if (copy && freshness == Freshness::cached && (copy->is_complete || complete(*copy))) {
      return cache_.snapshot(copy->commit);
    }
    return cache_.snapshot(update(copy));
  }

  /// Returns false if the cache serves as well, or if the whole model is needed.
  bool outline(Outline& outline) {
    const std::optional<CachedCopy> copy = inspect_cache();
    if (is_offline() || (copy && copy->is_usable)) return false;
    return naming(id_.repo, [&] {
      const std::string commit = client().resolve(Retry::yes);
      return outline.fetch(client(), commit, client().list(commit, Retry::yes));
    });
  }

 private:
  Client& client() { return client_ ? *client_ : client_.emplace(id_); }

  /// Adds what the copy lacks at its own commit: a branch that has moved is no reason to fetch gigabytes unasked.
  /// Returns false if the hub no longer offers that commit.
  bool complete(const CachedCopy& copy) {
    bool is_listed = false;
    try {
      const Listing listing = list(copy.commit, copy.is_usable ? Retry::no : Retry::yes);
      is_listed = true;
      download(copy.commit, listing);
      return true;
    } catch (const Error& error) {
      if (copy.is_usable && !is_listed) return true;
      if (error.code() == ErrorCode::bad_request) return false;
      throw;
    }
  }

  /// Downloads the commit that the revision names now, and returns it.
  std::string update(const std::optional<CachedCopy>& copy) {
    const bool has_fallback = copy && copy->is_usable;
    std::string commit;
    try {
      commit = naming(id_.repo, [&] { return client().resolve(has_fallback ? Retry::no : Retry::yes); });
    } catch (const Error& error) {
      if (has_fallback && error.code() == ErrorCode::io_failure) return copy->commit;
      throw;
    }
    download(commit, list(commit, Retry::yes));
    // Last, so that an interrupted update leaves the previous copy in use.
    cache_.store_revision(id_.revision, commit);
    return commit;
  }

  [[nodiscard]] std::optional<CachedCopy> inspect_cache() const {
    const std::optional<std::string> commit = cache_.commit_of(id_.revision);
    if (!commit) return std::nullopt;
    std::optional<Listing> stored = cache_.listing(*commit);
    const Listing listing = stored ? std::move(*stored) : cache_.present_files(*commit);
    CachedCopy copy{.commit = *commit};
    const bool has_main_files = select_files(listing, files_, cache_.snapshot(*commit), [&](const std::string& path) {
      const auto file = listing.find(path);
      if (file != listing.end() && cache_.has(*commit, path, file->second)) return true;
      copy.missing.push_back(path);
      return false;
    });
    copy.is_usable = copy.missing.empty() && has_main_files;
    copy.is_complete = copy.is_usable && stored;
    return copy;
  }

  Listing list(const std::string& commit, Retry retry) {
    if (std::optional<Listing> stored = cache_.listing(commit)) return std::move(*stored);
    Listing listing = naming(id_.repo, [&] { return client().list(commit, retry); });
    cache_.store_listing(commit, listing);
    return listing;
  }

  void download(const std::string& commit, const Listing& listing) {
    const bool has_main_files = select_files(listing, files_, cache_.snapshot(commit), [&](const std::string& path) {
      const auto file = listing.find(path);
      if (file == listing.end()) fail(ErrorCode::bad_checkpoint, "{} lacks the shard {}", id_.repo, path);
      if (cache_.has(commit, path, file->second)) return true;
      naming(fmt::format("{} of {}", path, id_.repo), [&] {
        cache_.add(commit, path, file->second,
                   [&](PartialBlob& blob) { client().download(commit, path, file->second, blob, on_download_); });
      });
      return true;
    });
    if (!has_main_files) fail_unreadable(listing);
  }

  [[noreturn]] void fail_unreadable(const Listing& listing) const {
    const bool has_gguf = std::ranges::any_of(listing, [](const auto& file) { return file.first.ends_with(".gguf"); });
    fail(ErrorCode::unsupported, "{} has no {}{}", id_.repo,
         files_ == Files::all ? "weights that simak reads (model.safetensors or pytorch_model.bin)" : "tokenizer files",
         has_gguf ? "; it holds GGUF files, so name the model that they were made from" : "");
  }

  [[noreturn]] void fail_offline(const std::optional<CachedCopy>& copy) const {
    constexpr std::string_view kOffline = "offline mode is on (HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE)";
    if (!copy) {
      fail(ErrorCode::io_failure, "{} (revision {}) is neither a folder nor in the cache at {}, and {}", id_.repo,
           id_.revision, cache_folder().string(), kOffline);
    }
    const std::string_view main_files = files_ == Files::all ? "its weights" : "its tokenizer";
    fail(ErrorCode::io_failure, "the cached copy of {} lacks {}, and {}", id_.repo,
         copy->missing.empty() ? main_files : fmt::to_string(fmt::join(copy->missing, ", ")), kOffline);
  }

  ModelId id_;
  Files files_;
  DownloadProgress on_download_;
  RepoCache cache_;
  std::optional<Client> client_;
};

[[noreturn]] void fail_name(const std::string& model) {
  if (model.starts_with("https://") || model.starts_with("http://")) {
    fail(ErrorCode::bad_request, "name a model by its id, such as org/name, and not by its address");
  }
  if (model.starts_with('/') || model.starts_with('.') || model.starts_with('~') || model.ends_with('/')) {
    fail(ErrorCode::bad_request, "there is no folder {}", model);
  }
  fail(ErrorCode::bad_request, "{:?} is neither a folder nor a Hugging Face id, such as org/name or org/name@revision",
       model);
}

}  // namespace

fs::path locate(const std::string& model, Files files, Freshness freshness, const DownloadProgress& on_download) {
  std::error_code error;
  const fs::file_status found = fs::status(model, error);
  if (is_directory(found)) return model;
  if (exists(found))
    fail(ErrorCode::bad_request, "{} is a file; name the model's folder, which holds config.json", model);
  std::optional<ModelId> id = ModelId::parse(model);
  if (id) return Locator(std::move(*id), files, on_download).locate(freshness);
  if (error == std::errc::permission_denied) fail(ErrorCode::io_failure, "cannot open {}: {}", model, error.message());
  fail_name(model);
}

void with_headers(const std::string& model, const DownloadProgress& on_download,
                  const std::function<void(const fs::path&)>& use) {
  std::error_code error;
  if (std::optional<ModelId> id = ModelId::parse(model); id && !fs::exists(model, error)) {
    if (Outline outline; Locator(std::move(*id), Files::all, on_download).outline(outline))
      return use(outline.folder());
  }
  use(locate(model, Files::all, Freshness::cached, on_download));
}

}  // namespace simak::hub
