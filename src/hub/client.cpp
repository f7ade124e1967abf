#include "hub/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "hub/environment.h"

namespace simak::hub {
namespace {

using namespace std::chrono_literals;

constexpr int kAttempts = 5;
constexpr auto kFirstWait = 250ms;
constexpr auto kLongestWait = 60s;
constexpr std::size_t kMaxPageBytes = 32 << 20;
constexpr int kMaxPages = 100;

/// Waits before the next attempt, or gives up. `failures` counts those since anything new arrived.
void back_off(const TransientError& error, int failures) {
  const std::chrono::milliseconds wait = error.wait() ? *error.wait() : kFirstWait * (1 << (failures - 1));
  if (wait > kLongestWait) fail(error.code(), "{}; it asks to try again in {} s", error.what(), wait / 1s);
  if (failures >= kAttempts) fail(error.code(), "{} ({} attempts)", error.what(), failures);
  std::this_thread::sleep_for(wait);
}

/// The address in a header such as `<https://...>; rel="next"`.
std::string next_link(const std::string& links) {
  const std::size_t relation = links.find("rel=\"next\"");
  const std::size_t open = links.rfind('<', relation);
  if (relation == std::string::npos || open == std::string::npos) return "";
  return links.substr(open + 1, links.find('>', open) - open - 1);
}

}  // namespace

Client::Client(ModelId id) : id_(std::move(id)), endpoint_(endpoint()), http_(endpoint_, access_token()) {}

std::string Client::resolve(Retry retry) {
  if (is_commit(id_.revision)) return id_.revision;
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, id_.repo, url_encode(id_.revision));
  return read_commit(get_page(url, retry).body);
}

Listing Client::list(const std::string& commit, Retry retry) {
  Listing listing;
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true&expand=false", endpoint_, id_.repo, commit);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages) fail(ErrorCode::io_failure, "its list of files is longer than {} pages", kMaxPages);
    const Page page = get_page(url, retry);
    if (!read_tree_page(page.body, listing)) fail_gated();
    url = page.next_url;
  }
  return listing;
}

Client::Page Client::get_page(const std::string& url, Retry retry, const IsEnough& is_enough) {
  struct Enough : std::exception {};
  for (int attempt = 1;; ++attempt) {
    std::string body;
    try {
      const Reply reply = http_.get(url, 0, [&](const Reply& /*reply*/, std::string_view bytes) {
        body += bytes;
        if (is_enough && is_enough(body)) throw Enough();
        if (body.size() > kMaxPageBytes) fail(ErrorCode::io_failure, "the hub's reply is over {} bytes", kMaxPageBytes);
      });
      if (!reply.is_success()) fail_refused(reply);
      return {std::move(body), next_link(reply.header("link"))};
    } catch (const Enough&) {
      return {std::move(body)};
    } catch (const TransientError& error) {
      if (retry == Retry::no) throw;
      back_off(error, attempt);
    }
  }
}

std::string Client::url_of(const std::string& commit, const std::string& path) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, id_.repo, commit, url_encode(path, "/"));
}

std::string Client::peek(const std::string& commit, const std::string& path, const IsEnough& is_enough) {
  return get_page(url_of(commit, path), Retry::yes, is_enough).body;
}

void Client::download(const std::string& commit, const std::string& path, const RepoFile& file, PartialBlob& blob,
                      const DownloadProgress& on_download) {
  const std::string url = url_of(commit, path);
  const auto report = [&] {
    if (on_download) on_download(path, blob.size(), file.size);
  };
  // The first mismatch may be the fault of what an earlier run left, or of one bad transfer.
  for (int round = 0; round < 2; ++round) {
    report();
    std::uint64_t furthest = blob.size();
    for (int failures = 0; blob.size() < file.size;) {
      try {
        fetch_rest(url, file, blob, report);
      } catch (const TransientError& error) {
        failures = blob.size() > furthest ? 1 : failures + 1;
        furthest = std::max(furthest, blob.size());
        back_off(error, failures);
      }
    }
    if (blob.verify()) return;
    blob.clear();
  }
  fail(ErrorCode::io_failure, "it does not have the checksum that the hub lists, so it was discarded");
}

void Client::fetch_rest(const std::string& url, const RepoFile& file, PartialBlob& blob,
                        const std::function<void()>& report) {
  bool is_first = true;
  const Reply reply = http_.get(url, blob.size(), [&](const Reply& head, std::string_view bytes) {
    if (std::exchange(is_first, false) &&
        !head.header("content-range").starts_with(fmt::format("bytes {}-", blob.size()))) {
      blob.clear();  // The server ignored the range.
      if (head.status == 206) throw TransientError("the server sent another part than was asked for");
    }
    if (bytes.size() > file.size - blob.size()) {
      blob.clear();
      fail(ErrorCode::io_failure, "the server sent more than the {} bytes that the hub lists", file.size);
    }
    blob.append(bytes);
    report();
  });
  if (reply.status == 416) {
    blob.clear();
  } else if (!reply.is_success()) {
    fail_refused(reply);
  }
  if (blob.size() < file.size) {
    throw TransientError(fmt::format("the server sent {} of its {} bytes", blob.size(), file.size));
  }
}

void Client::fail_gated() const {
  fail(ErrorCode::bad_request, "the model is gated; accept its terms at https://huggingface.co/{}, and {}", id_.repo,
       http_.has_token() ? "check that your token is that account's" : "set HF_TOKEN to that account's token");
}

// The server's own words are left out: they might repeat the token.
void Client::fail_refused(const Reply& reply) const {
  const std::string code = reply.header("x-error-code");
  if (code == "GatedRepo") fail_gated();
  if (code == "RevisionNotFound") fail(ErrorCode::bad_request, "the model has no revision \"{}\"", id_.revision);
  if (code == "EntryNotFound") fail(ErrorCode::io_failure, "the hub lists the file but does not have it");
  if (reply.status == 401 && http_.has_token() && code != "RepoNotFound") {
    fail(ErrorCode::bad_request, "the hub rejects your token (status 401); renew or unset HF_TOKEN or the token file");
  }
  if (code == "RepoNotFound" || reply.status == 401 || reply.status == 404) {
    fail(ErrorCode::bad_request, "there is no such folder, and no such model on the hub; check the spelling{}",
         http_.has_token() ? ", and that your token may read it" : ", or set HF_TOKEN if it is private");
  }
  if (reply.status == 403) fail(ErrorCode::bad_request, "the hub refuses access to it (status 403)");
  fail(ErrorCode::io_failure, "the hub answered with status {}", reply.status);
}

}  // namespace simak::hub
