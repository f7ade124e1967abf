#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "server/call.h"

namespace simak::server {

/// Server-sent events. Those that are ready at the same time go out in one write.
class Events {
 public:
  Events(Call& call, const Sink& sink) : call_(call), sink_(sink) {}

  /// An event that is the object that `fill` fills.
  template <class Fill>
  void add(const Fill& fill) {
    buffer_ += "data: ";
    JsonWriter json(buffer_);
    fill(json);
    json.close();
    buffer_ += "\n\n";
  }
  /// The same, with a type and a sequence number, as the Responses API has them.
  template <class Fill>
  void add(std::string_view type, const Fill& fill) {
    buffer_.append("event: ").append(type) += '\n';
    add([&](JsonWriter& json) { fill(json.field("type", type).field("sequence_number", numbered_++)); });
  }
  void add_done() { buffer_ += "data: [DONE]\n\n"; }

  /// Reads the call's streams side by side until all have ended, and sends what the callbacks add.
  void follow(const std::function<void(std::size_t, const Delta&)>& on_delta,
              const std::function<void(std::size_t, const Generation&)>& on_end);

  /// The response whose events `write` adds. What it throws becomes the last event.
  static Response response(Call& call, std::function<void(Events&)> write);

 private:
  using Clock = std::chrono::steady_clock;

  void add_error(const Refusal& refusal);
  void flush();

  Call& call_;
  const Sink& sink_;
  std::string buffer_;
  int numbered_ = 0;
  Clock::time_point last_sent_ = Clock::now();
};

}  // namespace simak::server
