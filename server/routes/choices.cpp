#include "server/routes/choices.h"

#include <fmt/format.h>

namespace simak::server {

const char* finish_name(const Generation& result) {
  if (result.finish_reason == FinishReason::length || result.finish_reason == FinishReason::context) return "length";
  return result.tool_calls.empty() ? "stop" : "tool_calls";
}

std::string spelling(const std::string& bytes) {
  if (is_utf8(bytes)) return bytes;
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) text += fmt::format("\\x{:02x}", byte);
  return text;
}

Envelope::Envelope(const Call& call, std::string_view id_prefix, const char* object)
    : id_(std::string(id_prefix) + call.id),
      object_(object),
      model_(call.model().name),
      streams_usage_(call.body["stream_options"]["include_usage"].flag()) {
  call.body["stream_options"].allow({"include_usage", "include_obfuscation"});
}

void Envelope::count(const Usage& usage, bool is_first) {
  usage_.completion_tokens += usage.completion_tokens;
  if (!is_first) return;
  usage_.prompt_tokens += usage.prompt_tokens;
  usage_.cached_tokens += usage.cached_tokens;
  usage_.truncated_tokens += usage.truncated_tokens;
}

void Envelope::write_head(JsonWriter& json) const {
  json.field("id", id_).field("object", object_).field("created", created_).field("model", model_);
}

void Envelope::write_usage(JsonWriter& json) const {
  json.field("usage", [&](JsonWriter& usage) {
    usage.field("prompt_tokens", usage_.prompt_tokens).field("completion_tokens", usage_.completion_tokens);
    usage.field("total_tokens", usage_.prompt_tokens + usage_.completion_tokens);
    usage.field("prompt_tokens_details",
                [&](JsonWriter& details) { details.field("cached_tokens", usage_.cached_tokens); });
    if (usage_.truncated_tokens > 0) usage.field("truncated_tokens", usage_.truncated_tokens);
  });
}

Response Envelope::whole(std::size_t choices, const std::function<void(JsonWriter&, std::size_t)>& fill) const {
  return json_response([&](JsonWriter& json) {
    write_head(json);
    json.field("choices", wire::objects(choices, [&](JsonWriter& choice, std::size_t index) {
                 fill(choice.field("index", index), index);
               }));
    write_usage(json);
  });
}

void Envelope::end_stream(Events& events) const {
  if (streams_usage_) {
    events.add([&](JsonWriter& json) {
      write_head(json);
      json.raw_field("choices", "[]");
      write_usage(json);
    });
  }
  events.add_done();
}

}  // namespace simak::server
