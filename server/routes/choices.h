#pragma once

#include <algorithm>
#include <ctime>
#include <functional>
#include <string>

#include "server/routes/events.h"

// What the routes that generate write alike.
namespace simak::server {

const char* finish_name(const Generation& result);
/// A token's bytes as text, or as "bytes:\xe2\x80" where they are not whole characters.
std::string spelling(const std::string& bytes);
/// JSON has no infinity, so OpenAI gives this for a token that cannot come.
inline float finite(float logprob) { return std::max(logprob, -9999.0F); }

/// What is around the choices of a completion, and around those of each of its chunks.
class Envelope {
 public:
  Envelope(const Call& call, std::string_view id_prefix, const char* object);

  /// `is_first` of its prompt's choices: a prompt counts once.
  void count(const Usage& usage, bool is_first);
  Response whole(std::size_t choices, const std::function<void(JsonWriter&, std::size_t)>& fill) const;

  template <class Fill>
  void add_chunk(Events& events, std::size_t index, const Fill& fill) const {
    events.add([&](JsonWriter& json) {
      write_head(json);
      json.field("choices",
                 wire::objects(1, [&](JsonWriter& choice, std::size_t) { fill(choice.field("index", index)); }));
    });
  }
  /// The usage, if it was asked for, and the end mark.
  void end_stream(Events& events) const;

 private:
  void write_head(JsonWriter& json) const;
  void write_usage(JsonWriter& json) const;

  std::string id_;
  const char* object_;
  std::string model_;
  std::time_t created_ = std::time(nullptr);
  bool streams_usage_;
  Usage usage_;
};

}  // namespace simak::server
