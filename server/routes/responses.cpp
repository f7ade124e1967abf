#include "server/routes/conversation.h"
#include "server/routes/generation.h"
#include "server/routes/response_writer.h"
#include "server/routes/routes.h"

namespace simak::server {
namespace {

/// Reasoning, text and calls are items of their own, and together one turn of the assistant.
void read_item(const Value& item, std::vector<Message>& messages) {
  const auto turn = [&](bool joins) -> Message& {
    if (!joins || messages.back().role != "assistant") messages.push_back({"assistant"});
    return messages.back();
  };
  const bool follows = !messages.empty();
  const std::string type = item["type"].optional_text().value_or("message");
  if (type == "message") {
    const std::string role = read_role(item["role"]);
    const std::string content = read_content(item["content"].required());
    if (role != "assistant") return messages.push_back({role, content});
    turn(follows && messages.back().content.empty()).content = content;
  } else if (type == "reasoning") {
    turn(false).reasoning = read_content(item["content"]);
  } else if (type == "function_call") {
    turn(follows).tool_calls.push_back({item["call_id"].text(), item["name"].text(), item["arguments"].text()});
  } else if (type == "function_call_output") {
    messages.push_back(
        {.role = "tool", .content = read_content(item["output"].required()), .tool_call_id = item["call_id"].text()});
  } else {
    item["type"].refuse("must be message, reasoning, function_call or function_call_output");
  }
}

GenerateRequest read_response_request(const Call& call) {
  const Value& body = call.body;
  GenerateRequest request = read_generation(call);
  request.max_tokens = body["max_output_tokens"].integer(1);
  body["text"].allow({"format"});
  request.schema = read_format(body["text"]["format"], Shape::flat);
  body["reasoning"].allow({});
  body["stream_options"].allow({"include_obfuscation"});
  const std::string truncation = body["truncation"].optional_text().value_or("disabled");
  if (truncation != "auto" && truncation != "disabled") body["truncation"].refuse("must be auto or disabled");
  request.truncate |= truncation == "auto";

  std::vector<Message> messages;
  if (body["instructions"]) messages.push_back({"system", body["instructions"].text()});
  const Value input = body["input"].required();
  if (input.is_text()) {
    messages.push_back({"user", input.text()});
  } else {
    for (const Value& item : input.items()) read_item(item, messages);
  }
  if (messages.empty()) input.refuse("cannot be empty");
  read_conversation(call, std::move(messages), Shape::flat, request);
  return request;
}

Response answer_responses(Call& call) {
  call.choose_model("generate");
  const GenerateRequest request = read_response_request(call);
  call.admit(1);
  start_choices(call, request, 1);
  if (call.body["stream"].flag()) {
    return Events::response(call, [&call](Events& events) {
      ResponseWriter writer(call, &events);
      events.follow([&](std::size_t, const Delta& delta) { writer.add(delta); },
                    [&](std::size_t, const Generation& result) { writer.finish(result); });
    });
  }

  const Generation result = call.await(0);
  Delta all{result.text, result.reasoning};
  for (const ToolCall& made : result.tool_calls)
    all.tool_calls.push_back({.name = made.name, .arguments = made.arguments});
  ResponseWriter writer(call, nullptr);
  writer.add(all);
  writer.finish(result);
  return json_response([&](JsonWriter& json) { writer.write(json); });
}

}  // namespace

Route responses_route() {
  const Parameters own{
      {"input", "string|array", "A user's text, or the whole conversation as items: nothing is stored."},
      {"instructions", "string", "A system message."},
      {"max_output_tokens", "integer", "At most this many new tokens."},
      {"text", "object", "Its `format` is text, json_object or json_schema."},
      {"truncation", "string", "auto is the same as `truncate`."},
      {"stream", "boolean", "Send the output as it is written, as server-sent events."},
      {"stream_options", "object", kUnused},
      {"reasoning", "object", "It can only be empty."},
      {.name = "include", .types = "array", .only = R"([]|["reasoning.encrypted_content"])"},
      {.name = "top_logprobs", .types = "integer", .only = "0"},
      {.name = "background", .types = "boolean", .only = "false"},
  };
  return {"/v1/responses", "Answer a conversation, as OpenAI's Responses, without storing it", answer_responses,
          own + generation_parameters() + conversation_parameters()};
}

}  // namespace simak::server
