#pragma once

#include <functional>
#include <optional>
#include <string>

#include "hub/http.h"
#include "hub/listing.h"
#include "hub/model_id.h"
#include "hub/partial_blob.h"
#include "simak/request.h"

namespace simak::hub {

/// Whether a request that fails for a passing reason is made again. It is not when the cache can stand in.
enum class Retry : bool { no, yes };

/// Talks to the hub about one repository.
class Client {
 public:
  using IsEnough = std::function<bool(std::string_view start)>;

  explicit Client(ModelId id);

  /// The commit that the id's revision names now.
  std::string resolve(Retry retry);
  Listing list(const std::string& commit, Retry retry);
  /// Returns once `blob` is whole and has the listed checksum.
  void download(const std::string& commit, const std::string& path, const RepoFile& file, PartialBlob& blob,
                const DownloadProgress& on_download);
  /// The start of a file: until `is_enough` says so, or all of it. Nothing checks it.
  std::string peek(const std::string& commit, const std::string& path, const IsEnough& is_enough);

 private:
  struct Page {
    std::string body;
    std::string next_url;
  };
  Page get_page(const std::string& url, Retry retry, const IsEnough& is_enough = {});
  [[nodiscard]] std::string url_of(const std::string& commit, const std::string& path) const;
  void fetch_rest(const std::string& url, const RepoFile& file, PartialBlob& blob, const std::function<void()>& report);
  [[noreturn]] void fail_refused(const Reply& reply) const;
  [[noreturn]] void fail_gated() const;

  ModelId id_;
  std::string endpoint_;
  Http http_;
};

}  // namespace simak::hub
