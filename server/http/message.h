#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace simak::server {

/// Takes some bytes, and says whether more are wanted.
using Sink = std::function<bool(std::string_view bytes)>;

/// Whether an answer is still wanted.
enum class Interest { waiting, client_left, server_stops };

/// It lives until its response has been sent.
struct Request {
  int fault = 0;  ///< A status, if what came is no HTTP request. All else is then empty.
  std::string method;
  std::string path;
  std::map<std::string, std::string, std::less<>> headers;  ///< By lower-case name. Commas join repeated ones.
  /// Gives the body to the sink as it arrives. Returns 0, or a status that says why not all of it came.
  std::function<int(const Sink&)> read_body;
  std::function<Interest()> interest;

  [[nodiscard]] const std::string* header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? nullptr : &found->second;
  }
};

struct Response {
  int status = 200;
  const char* content_type = "application/json";
  std::string body;
  std::function<void(const Sink&)> stream;  ///< Writes the body, after the headers have gone, in place of `body`.
  std::vector<std::pair<std::string, std::string>> headers;
};

}  // namespace simak::server
