#include "server/guard.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "server/refusal.h"

namespace simak::server {
namespace {

bool same_letters(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

/// "name:80" and "[::1]:80" without the port and the brackets. What has no such form stays as it is.
std::string host_name(std::string_view host) {
  const std::size_t last = host.find_last_not_of("0123456789");
  if (last != std::string_view::npos && host[last] == ':') host = host.substr(0, last);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return std::string(host);
}

bool is_address(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 || inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

/// Its time depends on the length of what was offered, and not on how much of that is right.
bool is_key(std::string_view offered, std::string_view key) {
  volatile std::size_t difference = offered.size() ^ key.size();
  for (std::size_t at = 0; at < offered.size(); ++at) {
    difference = difference | static_cast<unsigned char>(offered[at] ^ key[at % key.size()]);
  }
  return difference == 0;
}

}  // namespace

bool is_loopback(const std::string& host) {
  if (in_addr address{}; inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  if (in6_addr address{}; inet_pton(AF_INET6, host.c_str(), &address) == 1) return IN6_IS_ADDR_LOOPBACK(&address);
  return same_letters(host, "localhost");
}

void check_host(const Request& request, const Settings& settings) {
  const std::string* header = request.header("host");
  if (header == nullptr) return;  // Browsers always send one, but some health checks do not.
  const std::string name = host_name(*header);
  const auto is_named = [&](const std::string& allowed) { return same_letters(host_name(allowed), name); };
  if (is_loopback(name) || same_letters(settings.http.host, name) ||
      std::ranges::any_of(settings.access.hosts, is_named))
    return;
  if (is_address(name) && !is_loopback(settings.http.host)) return;
  throw Refusal(403, "the Host header is not a name of this server; if it should be, start it with --allow-host NAME");
}

bool check_origin(const Request& request, const Access& access) {
  const std::string* origin = request.header("origin");
  if (origin == nullptr) return false;
  const std::string* host = request.header("host");
  if (host != nullptr && (same_letters(*origin, "http://" + *host) || same_letters(*origin, "https://" + *host)))
    return false;
  const auto is_allowed = [&](std::string_view allowed) {
    if (allowed.ends_with('/')) allowed.remove_suffix(1);
    return same_letters(allowed, *origin);
  };
  if (std::ranges::any_of(access.origins, is_allowed)) return true;
  throw Refusal(403, "pages of other origins may not call this server, unless it is started with --allow-origin URL");
}

std::size_t check_key(const Request& request, const Access& access) {
  if (access.keys.empty()) return 0;
  constexpr std::string_view kScheme = "Bearer ";
  const std::string* header = request.header("authorization");
  if (header == nullptr || !same_letters(std::string_view(*header).substr(0, kScheme.size()), kScheme)) {
    throw Refusal(401, "this server needs an API key, in the header \"Authorization: Bearer KEY\"", {},
                  "invalid_api_key");
  }
  std::size_t found = access.keys.size();
  for (std::size_t index = 0; index < access.keys.size(); ++index) {
    if (is_key(std::string_view(*header).substr(kScheme.size()), access.keys[index])) found = index;
  }
  if (found == access.keys.size()) throw Refusal(401, "the API key is wrong", {}, "invalid_api_key");
  return found;
}

}  // namespace simak::server
