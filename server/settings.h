#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace simak::server {

struct HttpSettings {
  std::string host = "127.0.0.1";
  int port = 8000;  ///< 0 picks a free one.
  int max_connections = 2048;
  int client_seconds = 30;    ///< How long a client may keep the server waiting in one request.
  int shutdown_seconds = 25;  ///< Kubernetes kills after 30.
};

/// Who may call the server.
struct Access {
  std::vector<std::string> keys;     ///< Empty: anyone.
  std::vector<std::string> hosts;    ///< Names for the Host header, besides the server's own.
  std::vector<std::string> origins;  ///< Of web pages, besides the server's own.
};

struct Settings {
  HttpSettings http;
  Access access;
  bool truncate = false;
  bool embed_token_ids = false;
  std::size_t max_queue = 4096;
  std::size_t max_body = std::size_t{8} << 20;
};

/// Whether only this machine can reach a name or an address.
bool is_loopback(const std::string& host);

}  // namespace simak::server
