#include "tasks/sentence_input.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "tasks/inputs.h"
#include "tasks/lower_case.h"

namespace simak::tasks {
namespace {

std::string prompt_of(const Loaded& model, const Instruction& instruction) {
  if (instruction.text && instruction.name) fail(ErrorCode::bad_request, "give a prompt or a prompt's name, not both");
  if (instruction.text) return *instruction.text;
  const Config& files = model.sentence.model;
  if (!instruction.name && !files["default_prompt_name"]) return {};
  const std::string name = instruction.name ? *instruction.name : files["default_prompt_name"].text();
  const Config prompts = files["prompts"];
  if (prompts && prompts.contains(name)) return prompts[name].text("");
  // sentence-transformers gives every model these two, empty. Any prompt that the model was trained with is then
  // silently missing, so only the model's own default may do that.
  if (!instruction.name && (name == "query" || name == "document")) return {};
  const std::vector<std::string> names = prompts ? prompts.keys() : std::vector<std::string>();
  fail(ErrorCode::unsupported, "this model has no prompt named \"{:.40}\"; {}", name,
       names.empty() ? "its files name none, so give the text itself with --prompt"
                     : fmt::format("it has: {}", fmt::join(names, ", ")));
}

/// A text that is too long loses its end, but the model still sees how the template closes.
text::Encoding encode_messages(const Loaded& model, std::span<const Message> messages, bool truncate) {
  const Config& files = model.sentence.transformer;
  const Config format = files["modality_config"]["message"]["format"];
  if (!model.chat_template || format.text("flat") == "structured") {
    fail(ErrorCode::unsupported, "{} needs a chat template that takes plain text", format.where());
  }
  const Config settings = files["processing_kwargs"]["chat_template"];
  const bool opens_reply = settings["add_generation_prompt"].flag(false);  // This refuses what is no object.
  Json variables = settings ? settings.json() : Json::object();
  variables.erase("add_generation_prompt");
  const text::RenderedChat chat =
      model.chat_template->render(messages, {.add_generation_prompt = opens_reply, .variables = variables.dump()});
  text::Encoding whole =
      model.tokenizer->encode(chat.text, {.add_special_tokens = false, .offsets = true, .plain = chat.plain});
  text::Encoding encoding{.ids = std::move(whole.ids)};
  const int limit = trained_limit(model);
  encoding.truncated = std::max(static_cast<int>(encoding.ids.size()) - limit, 0);
  check_truncation(limit, encoding.truncated, truncate);
  const std::size_t text_end = chat.plain.empty() ? 0 : chat.plain.back().end;
  const auto closing = std::ranges::count_if(whole.offsets, [&](text::ByteRange at) { return at.begin >= text_end; });
  const auto end = encoding.ids.end() - std::min<std::ptrdiff_t>(closing, limit);
  encoding.ids.erase(end - encoding.truncated, end);
  return encoding;
}

/// The prompt's tokens, with the special ones before it.
int prompt_length(const Loaded& model, std::string_view prompt) {
  const text::Encoding alone = model.tokenizer->encode(prompt);
  return static_cast<int>(alone.ids.size()) - static_cast<int>(!alone.ids.empty() && alone.sequences.back() < 0);
}

}  // namespace

SentenceInput encode_sentence(const Loaded& model, const Instruction& instruction, std::string_view first,
                              std::optional<std::string_view> second, bool truncate) {
  const Config& files = model.sentence.transformer;
  const std::string prompt = prompt_of(model, instruction);
  if (files["modality_config"]["message"]) {
    std::vector<Message> messages;
    if (!prompt.empty()) messages.push_back({"system", prompt});
    messages.push_back({second ? "query" : "user", std::string(first)});
    if (second) messages.push_back({"document", std::string(*second)});
    return {encode_messages(model, messages, truncate)};
  }

  const auto cased = [&, lower = files["do_lower_case"].flag(false)](std::string_view text) {
    return lower ? lower_case_words(*model.tokenizer, text) : std::string(text);
  };
  const std::string prefix = cased(prompt);
  const int limit = trained_limit(model);
  SentenceInput input{second ? encode_pair(model, prefix + cased(first), cased(*second), limit, truncate)
                             : encode(model, prefix + cased(first), {.max_tokens = limit}, truncate)};
  if (prefix.empty() || model.runner->model().embedding_head.pools_prompt) return input;
  input.first_pooled = prompt_length(model, prefix);
  if (input.first_pooled >= std::ssize(input.encoding.ids)) {
    fail(ErrorCode::bad_request, "this model leaves the prompt out of the vector, and no token follows the prompt");
  }
  return input;
}

}  // namespace simak::tasks
