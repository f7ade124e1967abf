#include "tasks/prompt.h"

#include "base/fail.h"
#include "tasks/inputs.h"
#include "tasks/translation.h"

namespace simak::tasks {
namespace {

text::Encoding encode_chat(const Loaded& model, const GenerateRequest& request, text::EncodeOptions options) {
  if (request.raw || !model.chat_template) {
    fail(ErrorCode::bad_request, "messages, tools and a system prompt need the chat template, {}",
         request.raw ? "which --raw turns off" : "and this model has none");
  }
  std::vector<Message> messages;
  if (request.system) messages.push_back({"system", *request.system});
  if (const auto* given = std::get_if<std::vector<Message>>(&request.prompt)) {
    messages.append_range(*given);
  } else if (const auto* text = std::get_if<std::string>(&request.prompt)) {
    messages.push_back({"user", *text});
  } else {
    fail(ErrorCode::bad_request, "a system prompt cannot be added to token ids");
  }
  const text::RenderedChat chat = model.chat_template->render(
      messages, {.tools = request.tools.choice == ToolChoice::none ? std::vector<std::string>() : request.tools.offered,
                 .variables = request.template_variables});
  options.add_special_tokens = false;  // The template has written them.
  options.plain = chat.plain;
  return encode(model, chat.text, options, request.truncate);
}

/// A decoder goes on from the end of its prompt, so it loses the start, but for a start token. Some of the context is
/// left for the answer.
void cut_start(const Loaded& model, const GenerateRequest& request, text::Encoding& prompt) {
  const int limit = input_limit(model);
  const int length = static_cast<int>(prompt.ids.size());
  if (length <= limit) return;
  check_truncation(limit, length - limit, request.truncate);
  prompt.truncated = length - limit + std::clamp(request.max_tokens.value_or(limit / 4), 0, limit / 2);
  const bool has_start = model.tokenizer->special_token("bos_token") == model.tokenizer->token_of(prompt.ids.front());
  const auto first = prompt.ids.begin() + static_cast<int>(has_start);
  prompt.ids.erase(first, first + prompt.truncated);
}

}  // namespace

bool is_chat(const Loaded& model, const GenerateRequest& request) {
  if (!request.tools.offered.empty() || !request.template_variables.empty()) return true;
  if (request.system || std::holds_alternative<std::vector<Message>>(request.prompt)) return true;
  const bool converses = model.chat_template && model.info().family != Family::encoder_only;
  return converses && !request.raw && std::holds_alternative<std::string>(request.prompt);
}

text::Encoding encode_prompt(const Loaded& model, const GenerateRequest& request) {
  text::EncodeOptions options;
  const bool is_continued = model.info().family == Family::decoder_only;
  if (!is_continued) options.max_tokens = input_limit(model);

  text::Encoding prompt;
  if (is_chat(model, request)) {
    prompt = encode_chat(model, request, options);
  } else {
    const auto* text = std::get_if<std::string>(&request.prompt);
    const Input input = text ? Input(*text) : Input(std::get<Tokens>(request.prompt));
    prompt = Translation(model, request.languages).encode_source(input, options, request.truncate);
  }
  if (is_continued) cut_start(model, request, prompt);
  return prompt;
}

}  // namespace simak::tasks
