#include "server/routes/conversation.h"

#include "wire/names.h"

namespace simak::server {
namespace {

/// The part of an object that says what it is, once its `type` has been found to be `type`.
Value unwrap(const Value& object, const char* type, Shape shape) {
  if (object["type"].text() != type) object["type"].refuse(std::string("can only be \"") + type + '"');
  if (shape == Shape::flat) return object;
  object.allow({"type", type});
  return object[type].required();
}

void read_tool_choice(const Value& choice, Shape shape, Tools& tools) {
  if (!choice) return;
  if (!choice.is_text()) tools.name = unwrap(choice, "function", shape)["name"].text();
  const auto mode =
      tools.name ? ToolChoice::required : wire::value_named<ToolChoice>(wire::kToolChoices, choice.text());
  if (!mode) choice.refuse(R"(must be "auto", "none", "required" or a function)");
  tools.choice = *mode;
}

std::string read_tool(const Value& tool, Shape shape, bool& strict) {
  const Value function = unwrap(tool, "function", shape);
  function.allow({"type", "name", "description", "parameters", "strict"});
  strict = function["strict"].flag() || strict;
  const auto fill = [&](JsonWriter& json) {
    json.field("name", function["name"].text());
    if (const Value about = function["description"]) json.field("description", about.text());
    if (const Value schema = function["parameters"]) json.raw_field("parameters", schema.json());
  };
  return json_response([&](JsonWriter& json) { json.field("type", "function").field("function", fill); }).body;
}

}  // namespace

Parameters conversation_parameters() {
  return {
      {"tools", "array", "Functions that the model may call."},
      {"tool_choice", "string|object", "auto, none, required, or one function."},
      {"parallel_tool_calls", "boolean", "If false, a reply ends with its first call."},
      {"chat_template_kwargs", "object", "Variables for the chat template, such as enable_thinking."},
      {"metadata", "object", kUnused},
      {"safety_identifier", "string", kUnused},
      {"service_tier", "string", kUnused},
      {"prompt_cache_key", "string", kUnused},
      {"prompt_cache_options", "object", kUnused},
      {"prompt_cache_retention", "string", kUnused},
      {.name = "store", .types = "boolean", .only = "false"},
  };
}

std::string read_content(const Value& content) {
  if (content.is_text()) return content.text();
  std::string text;
  for (const Value& part : content.items()) {
    const std::string type = part["type"].text();
    if (type != "text" && type != "input_text" && type != "output_text" && type != "reasoning_text") {
      part["type"].refuse("is not a kind of text, and the models read nothing else");
    }
    if (!text.empty()) text += '\n';
    text += part["text"].text();
  }
  return text;
}

std::string read_role(const Value& role) {
  std::string name = role.text();
  if (name == "developer") return "system";
  if (name != "system" && name != "user" && name != "assistant" && name != "tool") {
    role.refuse("must be system, developer, user, assistant or tool");
  }
  return name;
}

std::optional<std::string> read_format(const Value& format, Shape shape) {
  if (!format) return std::nullopt;
  const std::string type = format["type"].text();
  if (type == "json_schema") {
    const Value named = unwrap(format, "json_schema", shape);
    named.allow({"type", "name", "description", "schema", "strict"});
    return named["schema"].required().json();
  }
  if (type != "text" && type != "json_object") format["type"].refuse("must be text, json_object or json_schema");
  format.allow({"type"});
  return type == "text" ? std::nullopt : std::optional<std::string>(R"({"type":"object"})");
}

void read_conversation(const Call& call, std::vector<Message> messages, Shape shape, GenerateRequest& request) {
  const Value& body = call.body;
  Tools& tools = request.tools;
  read_tool_choice(body["tool_choice"], shape, tools);
  tools.parallel = body["parallel_tool_calls"].flag(true);
  for (const Value& tool : body["tools"].items()) tools.offered.push_back(read_tool(tool, shape, tools.strict));
  if (const Value variables = body["chat_template_kwargs"]) request.template_variables = variables.json();

  const Description& model = call.model().description;
  if (model.has_chat_template) {
    request.prompt = std::move(messages);
    request.separate_reasoning = true;
    return;
  }
  // An encoder-decoder answers its source, so one question needs no template. A decoder would only go on with it.
  const bool is_one_question = messages.size() == 1 && messages.front().role == "user" && tools.offered.empty() &&
                               request.template_variables.empty();
  if (model.family != Family::encoder_decoder) body["model"].refuse("has no chat template; use /v1/completions");
  if (!is_one_question) body["model"].refuse("has no chat template, so it takes one user message and nothing else");
  request.prompt = std::move(messages.front().content);
}

}  // namespace simak::server
