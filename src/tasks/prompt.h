#pragma once

#include "tasks/loaded.h"

namespace simak::tasks {

/// The tokens of a request's prompt, through the chat template where that applies, within the model's limit.
text::Encoding encode_prompt(const Loaded& model, const GenerateRequest& request);

/// Whether the prompt goes through the chat template.
bool is_chat(const Loaded& model, const GenerateRequest& request);

}  // namespace simak::tasks
