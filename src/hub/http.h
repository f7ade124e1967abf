#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "simak/error.h"

namespace simak::hub {

/// A failure that may not happen again.
class TransientError : public Error {
 public:
  explicit TransientError(const std::string& message, std::optional<std::chrono::seconds> wait = {})
      : Error(ErrorCode::io_failure, message), wait_(wait) {}
  /// How long the server asked to be left alone.
  [[nodiscard]] std::optional<std::chrono::seconds> wait() const { return wait_; }

 private:
  std::optional<std::chrono::seconds> wait_;
};

struct Reply {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  ///< By lower-case name.

  [[nodiscard]] bool is_success() const { return status == 200 || status == 206; }
  /// Empty if it is absent.
  [[nodiscard]] std::string header(std::string_view name) const;
};

/// Takes the next piece of a successful reply's body. It may throw.
using BodySink = std::function<void(const Reply& reply, std::string_view bytes)>;

/// GET requests over the system's libcurl, which the first `Http` loads. Connections are reused.
class Http {
 public:
  /// `token` is sent to the scheme, host and port of `home`, and nowhere else.
  Http(const std::string& home, std::string token);

  /// Asks for the bytes from `offset` on, and follows redirects. A broken connection and a status such as 429 or 503
  /// throw a `TransientError`; any other status is returned.
  Reply get(std::string url, std::uint64_t offset, const BodySink& sink);

  [[nodiscard]] bool has_token() const { return !token_.empty(); }

 private:
  Reply exchange(const std::string& url, std::uint64_t offset, const BodySink& sink);

  std::string home_origin_;
  std::string token_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// Percent-encodes all but unreserved characters and those in `kept`.
std::string url_encode(std::string_view text, std::string_view kept = "");

}  // namespace simak::hub
