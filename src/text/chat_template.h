#pragma once

#include <filesystem>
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
  std::vector<ByteRange> plain;  ///< What came from the messages and not from the template: `EncodeOptions::plain`.
};

/// A model's Jinja chat template. Immutable, so any thread may use it.
class ChatTemplate {
 public:
  /// Empty if the model has none. A template that does not parse fails when it is used, so `--raw` still works.
  static std::optional<ChatTemplate> load(const std::filesystem::path& folder);

  /// The messages, and the opening of the assistant's reply.
  [[nodiscard]] RenderedChat render(std::span<const Message> messages) const;
};

}  // namespace simak::text
