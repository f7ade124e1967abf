#pragma once

#include <vector>

#include "server/parameters.h"
#include "server/refusal.h"

// What the routes that take many inputs have in common.
namespace simak::server {

/// The inputs in OpenAI's `prompt` or `input`: a text, a list of token ids, or a list of either.
inline std::vector<Value> split_inputs(const Value& given) {
  if (given.required().is_text() || given.is_numbers()) return {given};
  std::vector<Value> inputs = given.items();
  if (inputs.empty()) given.refuse("cannot be empty");
  return inputs;
}

inline Input read_input(const Value& input) { return input.is_text() ? Input(input.text()) : Input(input.tokens()); }

inline Parameters instruction_parameters() {
  return {{"prompt_name", "string", "One of the model's named prompts."},
          {"prompt", "string", "Put before each input, in place of a named prompt."}};
}

inline Instruction read_instruction(const Value& body) {
  if (body["prompt"] && body["prompt_name"]) body["prompt"].refuse("cannot go with prompt_name");
  return {body["prompt_name"].optional_text(), body["prompt"].optional_text()};
}

/// The `usage` of work that writes no tokens.
inline void write_input_usage(JsonWriter& json, const Usage& usage) {
  json.field("usage", [&](JsonWriter& object) {
    object.field("prompt_tokens", usage.prompt_tokens).field("total_tokens", usage.prompt_tokens);
    if (usage.truncated_tokens > 0) object.field("truncated_tokens", usage.truncated_tokens);
  });
}

}  // namespace simak::server
