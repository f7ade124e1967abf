#pragma once

#include <ctime>
#include <string>
#include <vector>

#include "server/routes/events.h"

namespace simak::server {

/// Turns a generation into the output items of the Responses API, and into the events that announce them.
class ResponseWriter {
 public:
  /// With no `events`, only the items are kept.
  ResponseWriter(const Call& call, Events* events);

  void add(const Delta& delta);
  void finish(const Generation& result);
  /// The response as it stands.
  void write(JsonWriter& json) const;

 private:
  enum class Kind { reasoning, message, call };
  struct Item {
    Kind kind;
    std::string id;
    std::string name;  ///< Of a call.
    std::string text;  ///< A call's arguments.
    const char* status = "in_progress";
  };

  void open_item(Kind kind, const std::string& name = {});
  void extend(Kind kind, const std::string& text);
  void close_item(const char* status);
  void announce_response(std::string_view type);
  void announce_item(std::string_view type);
  void announce_part(std::string_view type);
  void announce_text(std::string_view stage, const std::string& text);
  void write_place(JsonWriter& json) const;
  void write_usage(JsonWriter& json) const;
  static void write_item(JsonWriter& json, const Item& item);
  static void write_part(JsonWriter& json, const Item& item);

  const Call& call_;
  Events* events_;
  std::time_t created_ = std::time(nullptr);
  std::string_view status_ = "in_progress";
  std::vector<Item> items_;  ///< Only the last is ever open.
  std::optional<Usage> usage_;
  int reasoning_tokens_ = 0;
};

}  // namespace simak::server
