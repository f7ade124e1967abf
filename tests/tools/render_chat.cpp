// Renders conversations for test_chat_template.py. Each line of the input is
// {folder, messages, tools, add_generation_prompt, variables}, and gives a line {text, plain} or {error, unsupported}.

#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/config.h"
#include "simak/error.h"
#include "text/chat_template.h"

namespace {

using simak::Json;

simak::Message read_message(const Json& json) {
  simak::Message message{.role = json.at("role"),
                         .content = json.at("content"),
                         .tool_call_id = json.value("tool_call_id", ""),
                         .name = json.value("name", ""),
                         .reasoning = json.value("reasoning_content", "")};
  for (const Json& call : json.value("tool_calls", Json::array())) {
    message.tool_calls.push_back(
        {call.value("id", ""), call.at("function").at("name"), call.at("function").at("arguments").dump()});
  }
  return message;
}

Json render(const simak::text::ChatTemplate& chat, const Json& request) {
  std::vector<simak::Message> messages;
  for (const Json& message : request.at("messages")) messages.push_back(read_message(message));
  simak::text::ChatOptions options{.add_generation_prompt = request.value("add_generation_prompt", true),
                                   .variables = request.value("variables", Json::object()).dump()};
  for (const Json& tool : request.value("tools", Json::array())) options.tools.push_back(tool.dump());
  try {
    const simak::text::RenderedChat rendered = chat.render(messages, options);
    Json plain = Json::array();
    for (const auto& range : rendered.plain) plain.push_back({range.begin, range.end});
    return {{"text", rendered.text}, {"plain", plain}};
  } catch (const simak::Error& error) {
    return {{"error", error.what()}, {"unsupported", error.code() == simak::ErrorCode::unsupported}};
  }
}

}  // namespace

int main() try {
  std::ios::sync_with_stdio(false);
  std::string folder;
  std::optional<simak::text::ChatTemplate> chat;
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    if (request.at("folder") != folder) {
      folder = request.at("folder");
      chat = simak::text::ChatTemplate::load(folder);
    }
    std::cout << (chat ? render(*chat, request) : Json{{"error", "no template"}}) << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
