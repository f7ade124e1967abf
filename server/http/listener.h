#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/http/message.h"
#include "server/settings.h"

namespace simak::server {

/// HTTP/1.1 on one port, with a thread for each connection.
class Listener {
 public:
  using Handler = std::function<Response(const Request&)>;

  /// Throws `Error` if it cannot listen.
  explicit Listener(const HttpSettings& settings);
  ~Listener();

  [[nodiscard]] std::string url() const;
  /// Returns once `should_stop` has held and every connection has ended.
  void run(const Handler& handler, const std::function<bool()>& should_stop);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace simak::server
