#include "tasks/reply_format.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "tasks/prompt.h"

namespace simak::tasks {
namespace {

using text::CallFormat;

/// A template shows a model how to call tools in the form that it was trained on.
CallFormat call_format(const Loaded& model) {
  const std::string markup = model.chat_template ? model.chat_template->markup() : "";
  const auto has = [&](std::string_view part) { return markup.contains(part); };
  if (has(text::kCallOpen) && !has("<function=")) return CallFormat::hermes;
  if (has(R"("parameters":)")) return CallFormat::llama3;
  fail(ErrorCode::unsupported,
       "tools need a chat template that writes calls as Qwen and Hermes do, or as Llama 3 does; this model has {}",
       markup.empty() ? "no template" : "another kind");
}

Json function_of(const Tools& tools, std::size_t index) try {
  const Json tool = parse_json(tools.offered[index], fmt::format("tools[{}]", index));
  const Json& function = tool.contains("function") ? tool["function"] : tool;
  if (function.contains("name") && function["name"].is_string()) return function;
  fail(ErrorCode::bad_request, "tools[{}] has no function with a name", index);
} catch (const Error& error) {
  throw Error(ErrorCode::bad_request, error.what());
}

/// Makes a schema's references to its own parts hold when it is moved to `root`.
void move_references(Json& schema, const std::string& root) {
  if (!schema.is_structured()) return;
  for (Json& part : schema) move_references(part, root);
  if (!schema.contains("$ref") || !schema["$ref"].is_string()) return;
  if (auto& target = schema["$ref"].get_ref<std::string&>(); target.starts_with('#')) target.replace(0, 1, root);
}

std::string call_schema(const Tools& tools, std::span<const Json> functions, CallFormat format) {
  const char* key = format == CallFormat::hermes ? "arguments" : "parameters";
  Json schema;
  for (std::size_t i = 0; i < functions.size(); ++i) {
    const Json& function = functions[i];
    if (tools.name && function["name"] != *tools.name) continue;
    const std::string place = fmt::format("tools{}", i);
    Json& parameters = schema["$defs"][place] = function.value("parameters", Json());
    if (parameters.empty()) parameters = {{"additionalProperties", false}};
    if (parameters.is_object() && !parameters.contains("type") && !parameters.contains("$ref"))
      parameters["type"] = "object";
    move_references(parameters, "#/$defs/" + place);
    schema["anyOf"].push_back(
        {{"type", "object"},
         {"properties", {{"name", {{"const", function["name"]}}}, {key, {{"$ref", "#/$defs/" + place}}}}},
         {"required", Json::array({"name", key})},
         {"additionalProperties", false}});
  }
  if (schema.is_null())
    fail(ErrorCode::bad_request, "tool_choice names {:.40?}, which is none of the tools", *tools.name);
  return schema.dump();
}

bool ends_in_reasoning(const Loaded& model, const Tokens& prompt) {
  const std::string end =
      model.tokenizer->decode(std::span(prompt).last(std::min<std::size_t>(prompt.size(), 10)), false);
  return end.substr(0, end.find_last_not_of(" \n") + 1).ends_with(text::kThinkOpen);
}

std::shared_ptr<const schema::Lexicon> lexicon_of(const Loaded& model, const Tokens& end_tokens) {
  std::call_once(model.lexicon->once, [&] {
    std::vector<std::string> tokens(model.info().vocabulary);
    for (Token id = 0; id < std::ssize(tokens); ++id) tokens[id] = model.tokenizer->bytes_of(id);
    for (const auto& [id, spelling] : special_markers(model)) tokens[id] = spelling;
    model.lexicon->value = std::make_shared<const schema::Lexicon>(std::move(tokens), end_tokens);
  });
  return model.lexicon->value;
}

text::ReplyFormat reply_format(const Loaded& model, const GenerateRequest& request, std::span<const Json> functions,
                               const Tokens& prompt) {
  const Tools& tools = request.tools;
  const bool is_required = tools.choice == ToolChoice::required;
  if (is_required && tools.offered.empty())
    fail(ErrorCode::bad_request, "tool_choice requires a call, but there are no tools");
  text::ReplyFormat format;
  if (is_chat(model, request) && (request.separate_reasoning || request.schema || is_required)) {
    format.reasoning = ends_in_reasoning(model, prompt) ? text::Reasoning::is_open : text::Reasoning::may_open;
  }
  if (tools.offered.empty() || tools.choice == ToolChoice::none) return format;
  if (request.schema && !is_required) {
    fail(ErrorCode::bad_request,
         "a reply that follows a schema cannot be a tool call; leave out the schema or the tools");
  }
  format.calls = call_format(model);
  if (tools.strict && !is_required && format.calls != CallFormat::hermes) {
    fail(ErrorCode::unsupported,
         "nothing marks where this model's calls begin, so strict tools need a tool_choice that requires one");
  }
  format.one_call = is_required || !tools.parallel;
  for (const Json& function : functions) format.tools.push_back(function["name"]);
  return format;
}

std::optional<schema::Matcher> reply_matcher(const Loaded& model, const GenerateRequest& request,
                                             std::span<const Json> functions, const text::ReplyFormat& format,
                                             const Tokens& end_tokens) {
  const bool must_call = request.tools.choice == ToolChoice::required;
  const bool may_call = !must_call && request.tools.strict && format.calls != CallFormat::none;
  if (!request.schema && !must_call && !may_call) return std::nullopt;
  if (end_tokens.empty()) fail(ErrorCode::unsupported, "a schema needs an end token, and this model's files name none");
  schema::Frame frame;
  if (format.reasoning == text::Reasoning::is_open) frame.free_until = text::kThinkClose;
  if (must_call && format.calls == CallFormat::hermes) frame.before = text::kCallOpen;
  if (may_call) frame = {.free_until = std::string(text::kCallOpen), .repeats = true};
  return schema::Matcher(lexicon_of(model, end_tokens),
                         must_call || may_call ? call_schema(request.tools, functions, format.calls) : *request.schema,
                         frame);
}

}  // namespace

ReplyPlan plan_reply(const Loaded& model, const GenerateRequest& request, const Tokens& prompt,
                     const Tokens& end_tokens) {
  const Tools& tools = request.tools;
  std::vector<Json> functions(tools.choice == ToolChoice::none ? 0 : tools.offered.size());
  for (std::size_t i = 0; i < functions.size(); ++i) functions[i] = function_of(tools, i);
  const text::ReplyFormat format = reply_format(model, request, functions, prompt);
  return {format, reply_matcher(model, request, functions, format, end_tokens)};
}

std::vector<std::pair<Token, std::string>> special_markers(const Loaded& model) {
  std::vector<std::pair<Token, std::string>> markers;
  for (const std::string_view marker : {text::kThinkOpen, text::kThinkClose, text::kCallOpen, text::kCallClose}) {
    const std::optional<Token> id = model.tokenizer->id_of(marker);
    if (id && *id < model.info().vocabulary && model.tokenizer->bytes_of(*id).empty())
      markers.emplace_back(*id, marker);
  }
  return markers;
}

}  // namespace simak::tasks
