#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/http/listener.h"
#include "server/settings.h"
#include "simak/engine.h"

namespace simak::server {

/// The HTTP API over some models.
class Server {
 public:
  /// Takes the port: do it before the models are loaded, so that a port in use costs no wait.
  explicit Server(const Settings& settings) : settings_(settings), listener_(settings.http) {}

  [[nodiscard]] std::string url() const { return listener_.url(); }
  /// Serves each engine under its name until `should_stop`, and then lets the running requests end.
  void run(const std::vector<std::string>& names, std::vector<Engine> engines,
           const std::function<bool()>& should_stop);

 private:
  Settings settings_;
  Listener listener_;
};

}  // namespace simak::server
