#include "server/routes/choices.h"
#include "server/routes/conversation.h"
#include "server/routes/generation.h"
#include "server/routes/routes.h"

namespace simak::server {
namespace {

Message read_message(const Value& item) {
  // The second line is what a reply has that is sent back as it came.
  item.allow({"role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content",  //
              "annotations", "parsed", "refusal"});
  Message message{.role = read_role(item["role"]),
                  .tool_call_id = item["tool_call_id"].optional_text().value_or(""),
                  .name = item["name"].optional_text().value_or(""),
                  .reasoning = item["reasoning_content"].optional_text().value_or("")};
  const Value content = item["content"] || !item["refusal"] ? item["content"] : item["refusal"];
  message.content = read_content(message.role == "assistant" ? content : content.required());
  for (const Value& call : item["tool_calls"].items()) {
    const Value function = call["function"].required();
    message.tool_calls.push_back(
        {call["id"].optional_text().value_or(""), function["name"].text(), function["arguments"].text()});
  }
  return message;
}

GenerateRequest read_chat(const Call& call) {
  const Value& body = call.body;
  GenerateRequest request = read_generation(call);
  const std::optional<int> older = body["max_tokens"].integer(1);
  request.max_tokens = body["max_completion_tokens"].integer(1);
  if (older && request.max_tokens && older != request.max_tokens)
    body["max_tokens"].refuse("differs from max_completion_tokens; keep one");
  if (older) request.max_tokens = older;

  const int top = body["top_logprobs"].integer(0, kMostTopLogprobs).value_or(0);
  if (body["logprobs"].flag()) request.top_logprobs = top;
  if (top > 0 && !request.top_logprobs) body["top_logprobs"].refuse("needs logprobs to be true");
  request.schema = read_format(body["response_format"], Shape::wrapped);

  std::vector<Message> messages;
  for (const Value& item : body["messages"].required().items()) messages.push_back(read_message(item));
  if (messages.empty()) body["messages"].refuse("cannot be empty");
  read_conversation(call, std::move(messages), Shape::wrapped, request);
  return request;
}

void write_token(JsonWriter& json, const Engine& engine, const TokenLogprob& token) {
  const std::string bytes = engine.bytes_of(token.token);
  json.field("token", spelling(bytes)).field("logprob", finite(token.logprob));
  json.field("bytes", std::vector<unsigned char>(bytes.begin(), bytes.end()));
}

void write_chat_logprobs(JsonWriter& choice, const Engine& engine, const std::vector<ScoredToken>& tokens) {
  if (tokens.empty()) return void(choice.field("logprobs", nullptr));
  const auto entry = [&](JsonWriter& json, std::size_t index) {
    const ScoredToken& token = tokens[index];
    write_token(json, engine, token);
    json.field("top_logprobs", wire::objects(token.top.size(), [&](JsonWriter& top, std::size_t rank) {
                 write_token(top, engine, token.top[rank]);
               }));
  };
  choice.field("logprobs", [&](JsonWriter& json) { json.field("content", wire::objects(tokens.size(), entry)); });
}

/// Clients join the strings of deltas, so only the piece that has a call's name has its id.
void write_call(JsonWriter& json, const std::string& name, const std::string& arguments) {
  if (!name.empty()) json.field("id", "call_" + random_id()).field("type", "function");
  json.field("function", [&](JsonWriter& function) {
    if (!name.empty()) function.field("name", name);
    function.field("arguments", arguments);
  });
}

void write_message(JsonWriter& json, const Generation& result) {
  const std::vector<ToolCall>& calls = result.tool_calls;
  json.field("role", "assistant");
  result.text.empty() && !calls.empty() ? json.field("content", nullptr) : json.field("content", result.text);
  if (!result.reasoning.empty()) json.field("reasoning_content", result.reasoning);
  if (calls.empty()) return;
  json.field("tool_calls", wire::objects(calls.size(), [&](JsonWriter& call, std::size_t index) {
               write_call(call, calls[index].name, calls[index].arguments);
             }));
}

void write_delta(JsonWriter& json, const Delta& delta, bool is_first) {
  if (is_first) json.field("role", "assistant");
  if (!delta.text.empty() || (is_first && delta.tool_calls.empty())) json.field("content", delta.text);
  if (!delta.reasoning.empty()) json.field("reasoning_content", delta.reasoning);
  if (delta.tool_calls.empty()) return;
  json.field("tool_calls", wire::objects(delta.tool_calls.size(), [&](JsonWriter& call, std::size_t index) {
               const CallDelta& piece = delta.tool_calls[index];
               write_call(call.field("index", piece.index), piece.name, piece.arguments);
             }));
}

void stream_chat(Call& call, Envelope envelope, Events& events) {
  std::vector<char> has_begun(call.streams.size());
  const auto add = [&](std::size_t index, const Delta& delta, std::optional<std::string_view> finish) {
    const bool is_first = std::exchange(has_begun[index], 1) == 0;
    envelope.add_chunk(events, index, [&](JsonWriter& choice) {
      choice.field("delta", [&](JsonWriter& json) { write_delta(json, delta, is_first); });
      write_chat_logprobs(choice, call.engine(), delta.logprobs);
      choice.field("finish_reason", finish);
    });
  };
  const auto on_delta = [&](std::size_t index, const Delta& delta) {
    // The official client counts twice the log-probabilities of a choice's first chunk.
    if (has_begun[index] == 0 && !delta.logprobs.empty()) add(index, {}, std::nullopt);
    add(index, delta, std::nullopt);
  };
  events.follow(on_delta, [&](std::size_t index, const Generation& result) {
    envelope.count(result.usage, index == 0);
    add(index, {}, finish_name(result));
  });
  envelope.end_stream(events);
}

Response answer_chat(Call& call) {
  const Engine& engine = call.choose_model("generate");
  const bool is_streamed = call.body["stream"].flag();
  const GenerateRequest request = read_chat(call);
  const std::size_t count = read_choice_count(call);
  Envelope envelope(call, "chatcmpl-", is_streamed ? "chat.completion.chunk" : "chat.completion");
  call.admit(count);
  start_choices(call, request, count);
  if (is_streamed) {
    return Events::response(call, [&call, envelope](Events& events) { stream_chat(call, envelope, events); });
  }

  std::vector<Generation> results;
  for (std::size_t index = 0; index < count; ++index) {
    results.push_back(call.await(index));
    envelope.count(results.back().usage, results.size() == 1);
  }
  return envelope.whole(count, [&](JsonWriter& choice, std::size_t index) {
    choice.field("message", [&](JsonWriter& json) { write_message(json, results[index]); });
    write_chat_logprobs(choice, engine, results[index].logprobs);
    choice.field("finish_reason", finish_name(results[index]));
  });
}

}  // namespace

Route chat_route() {
  const Parameters own{
      {"messages", "array", "The conversation so far."},
      {"max_completion_tokens", "integer", "At most this many new tokens."},
      {"max_tokens", "integer", "The same."},
      {"logprobs", "boolean", "Give each token's log-probability."},
      {"top_logprobs", "integer", "And those of this many of the likeliest tokens, up to 20."},
      {"response_format", "object", "text, json_object or json_schema."},
      {"prediction", "object", kUnused},
      {.name = "modalities", .types = "array", .only = R"(["text"])"},
      {.name = "verbosity", .types = "string", .only = R"("medium")"},
      {.name = "functions", .types = "array", .only = "[]"},
      {.name = "function_call", .types = "string", .only = R"("none"|"auto")"},
  };
  return {"/v1/chat/completions", "Answer a conversation, as OpenAI's Chat Completions", answer_chat,
          own + choice_parameters() + generation_parameters() + conversation_parameters()};
}

}  // namespace simak::server
