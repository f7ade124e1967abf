#include "server/routes/response_writer.h"

#include <algorithm>

#include "server/routes/choices.h"

namespace simak::server {

ResponseWriter::ResponseWriter(const Call& call, Events* events) : call_(call), events_(events) {
  announce_response("response.created");
  announce_response("response.in_progress");
}

void ResponseWriter::add(const Delta& delta) {
  extend(Kind::reasoning, delta.reasoning);
  extend(Kind::message, delta.text);
  for (const CallDelta& piece : delta.tool_calls) {
    if (!piece.name.empty()) open_item(Kind::call, piece.name);
    extend(Kind::call, piece.arguments);
  }
}

void ResponseWriter::finish(const Generation& result) {
  const bool is_cut = finish_name(result) == std::string_view("length");
  const char* status = is_cut ? "incomplete" : "completed";
  if (items_.empty()) open_item(Kind::message);
  close_item(status);
  status_ = status;
  usage_ = result.usage;
  if (!result.reasoning.empty()) {
    const auto length = [&](std::string_view text) {
      return static_cast<int>(call_.engine().tokenize(text).token_ids.size());
    };
    reasoning_tokens_ = std::min(length(result.reasoning) - length(""), result.usage.completion_tokens);
  }
  announce_response(is_cut ? "response.incomplete" : "response.completed");
}

void ResponseWriter::open_item(Kind kind, const std::string& name) {
  if (!items_.empty()) close_item("completed");
  items_.push_back({kind, random_id(), name});
  announce_item("response.output_item.added");
  announce_part("response.content_part.added");
}

void ResponseWriter::extend(Kind kind, const std::string& text) {
  if (text.empty()) return;
  if (items_.empty() || items_.back().kind != kind) open_item(kind);
  items_.back().text += text;
  announce_text("delta", text);
}

void ResponseWriter::close_item(const char* status) {
  items_.back().status = status;
  announce_text("done", items_.back().text);
  announce_part("response.content_part.done");
  announce_item("response.output_item.done");
}

void ResponseWriter::announce_response(std::string_view type) {
  if (events_ == nullptr) return;
  events_->add(type, [&](JsonWriter& json) { json.field("response", [&](JsonWriter& response) { write(response); }); });
}

void ResponseWriter::announce_item(std::string_view type) {
  if (events_ == nullptr) return;
  events_->add(type, [&](JsonWriter& json) {
    json.field("output_index", items_.size() - 1).field("item", [&](JsonWriter& item) {
      write_item(item, items_.back());
    });
  });
}

void ResponseWriter::announce_part(std::string_view type) {
  if (events_ == nullptr || items_.back().kind == Kind::call) return;
  events_->add(type, [&](JsonWriter& json) {
    write_place(json);
    json.field("part", [&](JsonWriter& part) { write_part(part, items_.back()); });
  });
}

void ResponseWriter::announce_text(std::string_view stage, const std::string& text) {
  if (events_ == nullptr) return;
  const Item& item = items_.back();
  std::string type = item.kind == Kind::reasoning ? "response.reasoning_text."
                     : item.kind == Kind::message ? "response.output_text."
                                                  : "response.function_call_arguments.";
  events_->add(type.append(stage), [&](JsonWriter& json) {
    write_place(json);
    json.field(stage == "delta" ? "delta" : item.kind == Kind::call ? "arguments" : "text", text);
    if (item.kind == Kind::message) json.raw_field("logprobs", "[]");
    if (item.kind == Kind::call && stage == "done") json.field("name", item.name);
  });
}

void ResponseWriter::write_place(JsonWriter& json) const {
  json.field("item_id", items_.back().id).field("output_index", items_.size() - 1);
  if (items_.back().kind != Kind::call) json.field("content_index", 0);
}

void ResponseWriter::write_part(JsonWriter& json, const Item& item) {
  json.field("type", item.kind == Kind::message ? "output_text" : "reasoning_text").field("text", item.text);
  if (item.kind == Kind::message) json.raw_field("annotations", "[]");
}

void ResponseWriter::write_item(JsonWriter& json, const Item& item) {
  json.field("id", item.id).field("status", item.status);
  if (item.kind == Kind::call) {
    json.field("type", "function_call")
        .field("call_id", "call_" + item.id)
        .field("name", item.name)
        .field("arguments", item.text);
    return;
  }
  if (item.kind == Kind::message) json.field("type", "message").field("role", "assistant");
  if (item.kind == Kind::reasoning) json.field("type", "reasoning").raw_field("summary", "[]");
  // An open item is announced empty, and its part by an event of its own.
  const std::size_t parts = item.status == std::string_view("in_progress") ? 0 : 1;
  json.field("content", wire::objects(parts, [&](JsonWriter& part, std::size_t) { write_part(part, item); }));
}

void ResponseWriter::write_usage(JsonWriter& json) const {
  json.field("input_tokens", usage_->prompt_tokens).field("output_tokens", usage_->completion_tokens);
  json.field("total_tokens", usage_->prompt_tokens + usage_->completion_tokens);
  json.field("input_tokens_details", [&](JsonWriter& details) {
    details.field("cached_tokens", usage_->cached_tokens).field("cache_write_tokens", 0);
  });
  json.field("output_tokens_details",
             [&](JsonWriter& details) { details.field("reasoning_tokens", reasoning_tokens_); });
  if (usage_->truncated_tokens > 0) json.field("truncated_tokens", usage_->truncated_tokens);
}

void ResponseWriter::write(JsonWriter& json) const {
  const Value& body = call_.body;
  json.field("id", "resp_" + call_.id).field("object", "response").field("created_at", created_);
  json.field("model", call_.model().name).field("status", status_).field("error", nullptr).field("store", false);
  json.raw_field("incomplete_details", status_ == "incomplete" ? R"({"reason":"max_output_tokens"})" : "null");
  json.field("output", wire::objects(items_.size(),
                                     [&](JsonWriter& item, std::size_t index) { write_item(item, items_[index]); }));
  if (usage_) json.field("usage", [&](JsonWriter& usage) { write_usage(usage); });

  json.field("parallel_tool_calls", body["parallel_tool_calls"].flag(true));
  json.raw_field("tools", body["tools"] ? body["tools"].json() : "[]");
  json.raw_field("tool_choice", body["tool_choice"] ? body["tool_choice"].json() : R"("auto")");
  for (const char* name : {"instructions", "max_output_tokens", "metadata", "temperature", "text", "top_p"}) {
    json.raw_field(name, body[name].json());
  }
}

}  // namespace simak::server
