#pragma once

#include "simak/result.h"
#include "wire/json_writer.h"

// A result's fields: those of a command's --json line, and of its route's answer.
namespace simak::wire {

/// `usage`, and `truncated` if the input was cut.
void write(JsonWriter& json, const Usage& usage);
void write(JsonWriter& json, const Score& result);
void write(JsonWriter& json, const Comparison& result);
void write(JsonWriter& json, const Classification& result);
void write(JsonWriter& json, const Tagging& result);
void write(JsonWriter& json, const Answer& result);
void write(JsonWriter& json, const Filling& result);
void write(JsonWriter& json, const Prediction& result);
void write(JsonWriter& json, const Tokenization& result);
void write(JsonWriter& json, const Attention& result);

}  // namespace simak::wire
