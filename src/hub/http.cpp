#include "hub/http.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <exception>

#include "base/fail.h"
#include "hub/environment.h"

namespace simak::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr long kConnectSeconds = 10;
constexpr long kBufferBytes = 512L << 10;
constexpr std::size_t kMaxDiscardedBytes = 1 << 20;

/// libcurl and the thirty libraries behind it take longer to load than a cached model takes to find, so it is not
/// linked. The system's comes first because it knows the system's certificates; the loader expands $LIB.
void* open_libcurl() {
  for (const char* name : {"/usr/$LIB/libcurl.so.4", "/usr/$LIB/libcurl-gnutls.so.4", "libcurl.so.4"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  fail(ErrorCode::io_failure, "downloading needs libcurl, which is not installed; install curl or git");
}

class Libcurl {
  void* library_ = open_libcurl();

  template <class Function>
  Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

 public:
  Libcurl() { find<decltype(curl_global_init)>("curl_global_init")(CURL_GLOBAL_DEFAULT); }

  decltype(&curl_easy_init) init = find<decltype(curl_easy_init)>("curl_easy_init");
  decltype(&curl_easy_cleanup) cleanup = find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
  decltype(&curl_easy_setopt) set = find<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(&curl_easy_perform) perform = find<decltype(curl_easy_perform)>("curl_easy_perform");
  decltype(&curl_easy_getinfo) info = find<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
  decltype(&curl_easy_strerror) describe = find<decltype(curl_easy_strerror)>("curl_easy_strerror");
};

const Libcurl& curl() {
  static const Libcurl kLibrary;
  return kLibrary;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

/// `scheme://authority`. Two spellings of one host differ, which errs on the side of keeping the token.
std::string origin_of(std::string_view url) { return lower_case(url.substr(0, url.find('/', url.find("//") + 2))); }

/// All that a message shows of an address: the rest may hold a password or a signature.
std::string host_of(std::string_view url) {
  std::string origin = origin_of(url);
  origin.resize(std::min(origin.size(), origin.find_first_of("?#")));
  return origin.substr(origin.find_last_of("/@") + 1);
}

/// One request and its reply, as libcurl's callbacks see it.
struct Transfer {
  CURL* handle;
  const BodySink* sink;
  Reply reply;
  std::size_t discarded = 0;
  std::exception_ptr failure;  ///< Exceptions must not pass through C.

  void update_status() { curl().info(handle, CURLINFO_RESPONSE_CODE, &reply.status); }

  bool take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) reply.headers.clear();  // Those of a proxy's reply.
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) return true;
    std::string_view value = line.substr(colon + 1);
    value.remove_prefix(std::min(value.size(), value.find_first_not_of(" \t")));
    reply.headers[lower_case(line.substr(0, colon))] = value.substr(0, value.find_last_not_of(" \t\r\n") + 1);
    return true;
  }

  bool take_body(std::string_view bytes) {
    update_status();
    if (!reply.is_success()) return (discarded += bytes.size()) <= kMaxDiscardedBytes;
    (*sink)(reply, bytes);
    return true;
  }
};

template <bool (Transfer::*take)(std::string_view)>
std::size_t callback(const char* data, std::size_t /*one*/, std::size_t size, void* state) {
  Transfer& transfer = *static_cast<Transfer*>(state);
  try {
    return (transfer.*take)({data, size}) ? size : 0;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

[[noreturn]] void fail_transfer(CURLcode code, const std::string& url) {
  const std::string message = fmt::format("the connection to {} failed: {}", host_of(url), curl().describe(code));
  constexpr std::array kTransient{
      CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT, CURLE_PARTIAL_FILE, CURLE_GOT_NOTHING, CURLE_SEND_ERROR,
      CURLE_RECV_ERROR,      CURLE_SSL_CONNECT_ERROR,  CURLE_HTTP2,        CURLE_HTTP2_STREAM};
  if (std::ranges::contains(kTransient, code)) throw TransientError(message);
  const bool is_trust = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  fail(ErrorCode::io_failure, "{}{}", message, is_trust ? "; SSL_CERT_FILE names the certificates to trust" : "");
}

void throw_if_busy(const Reply& reply, const std::string& url) {
  if (!std::ranges::contains(std::array{408, 429, 500, 502, 503, 504}, reply.status)) return;
  const std::string retry_after = reply.header("retry-after");
  unsigned seconds = 0;
  const bool has_wait =
      std::from_chars(retry_after.data(), &retry_after[retry_after.size()], seconds).ec == std::errc();
  throw TransientError(fmt::format("{} answered with status {}{}", host_of(url), reply.status,
                                   reply.status == 429 ? " (too many requests)" : ""),
                       has_wait ? std::optional(std::chrono::seconds(seconds)) : std::nullopt);
}

}  // namespace

std::string Reply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Http::Http(const std::string& home, std::string token)
    : home_origin_(origin_of(home)), token_(std::move(token)), handle_(curl().init(), curl().cleanup) {
  if (!handle_) fail(ErrorCode::io_failure, "libcurl cannot start");
  const auto set = [&](CURLoption option, auto value) { curl().set(handle_.get(), option, value); };
  set(CURLOPT_USERAGENT, "simak");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, stall_seconds());
  set(CURLOPT_BUFFERSIZE, kBufferBytes);
  set(CURLOPT_HEADERFUNCTION, callback<&Transfer::take_header>);
  set(CURLOPT_WRITEFUNCTION, callback<&Transfer::take_body>);
  if (const std::string file = variable("SSL_CERT_FILE"); !file.empty()) set(CURLOPT_CAINFO, file.c_str());
  if (const std::string folder = variable("SSL_CERT_DIR"); !folder.empty()) set(CURLOPT_CAPATH, folder.c_str());
}

Reply Http::exchange(const std::string& url, std::uint64_t offset, const BodySink& sink) {
  const auto set = [&](CURLoption option, auto value) { curl().set(handle_.get(), option, value); };
  Transfer transfer{.handle = handle_.get(), .sink = &sink};
  std::string authorization = "Authorization: Bearer " + token_;
  curl_slist headers{authorization.data(), nullptr};
  // libcurl reads every other proxy variable itself, in both cases.
  const std::string proxy = url.starts_with("http:") && variable("http_proxy").empty() ? variable("HTTP_PROXY") : "";
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROXY, proxy.empty() ? nullptr : proxy.c_str());
  set(CURLOPT_HTTPHEADER, has_token() && origin_of(url) == home_origin_ ? &headers : nullptr);
  set(CURLOPT_RANGE, offset > 0 ? fmt::format("{}-", offset).c_str() : nullptr);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEDATA, &transfer);

  const CURLcode code = curl().perform(handle_.get());
  set(CURLOPT_HTTPHEADER, static_cast<curl_slist*>(nullptr));
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK && transfer.discarded == 0) fail_transfer(code, url);
  transfer.update_status();
  throw_if_busy(transfer.reply, url);
  return std::move(transfer.reply);
}

Reply Http::get(std::string url, std::uint64_t offset, const BodySink& sink) {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (!url.starts_with("https://") && !(url.starts_with("http://") && home_origin_.starts_with("http://"))) {
      fail(ErrorCode::io_failure, "the hub redirects to an address that is not HTTPS");
    }
    Reply reply = exchange(url, offset, sink);
    const char* target = nullptr;
    curl().info(handle_.get(), CURLINFO_REDIRECT_URL, &target);
    if (target == nullptr) return reply;
    url = target;
  }
  fail(ErrorCode::io_failure, "{} redirects in a loop (more than {} times)", host_of(url), kMaxRedirects);
}

std::string url_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte) != 0) || c == '-' || c == '.' || c == '_' || c == '~';
    encoded += is_plain || kept.contains(c) ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace simak::hub
