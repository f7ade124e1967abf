#pragma once

#include <optional>
#include <string_view>

#include "tasks/loaded.h"

namespace simak::tasks {

struct SentenceInput {
  text::Encoding encoding;
  int first_pooled = 0;  ///< Pooling leaves out the tokens before this, which are the prompt's.
};

/// A text, or a query and a document, as sentence-transformers gives them to the model: after the prompt, in lower
/// case or through the chat template where its files say so, and within its limit.
SentenceInput encode_sentence(const Loaded& model, const Instruction& instruction, std::string_view first,
                              std::optional<std::string_view> second, bool truncate);

}  // namespace simak::tasks
