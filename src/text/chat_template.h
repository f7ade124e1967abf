#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "simak/request.h"
#include "text/tokenizer.h"

namespace simak::text {

/// A conversation as the model reads it.
struct RenderedChat {
  std::string text;
  std::vector<ByteRange> plain;  ///< What came from users and not from the template: `EncodeOptions::plain`.
};

struct ChatOptions {
  std::vector<std::string> tools;     ///< A JSON object for each, as in OpenAI's API.
  bool add_generation_prompt = true;  ///< End with the opening of the assistant's reply.
  std::string variables;              ///< A JSON object, such as {"enable_thinking": false}, or empty.
};

/// A model's Jinja chat template. Immutable, so any thread may use it.
class ChatTemplate {
 public:
  /// Empty if the model has none. A template that does not parse fails when it is used, so `--raw` still works.
  static std::optional<ChatTemplate> load(const std::filesystem::path& folder);

  /// What `apply_chat_template` of `transformers` gives. Encode it without adding special tokens.
  [[nodiscard]] RenderedChat render(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// The sources of the templates that it may render, end to end.
  [[nodiscard]] std::string markup() const;

 private:
  struct Parts;
  explicit ChatTemplate(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace simak::text
