#pragma once

#include <optional>

#include "tasks/loaded.h"

namespace simak::tasks {

/// The most tokens that one input may have.
int input_limit(const Loaded& model);

/// The same, or the lower limit that the model was trained to: that of sentence-transformers, else its tokenizer's.
int trained_limit(const Loaded& model);

/// Fails, naming both lengths, if tokens were cut off though the request does not allow it.
void check_truncation(int kept, int cut, bool allowed);

/// The tokens of an input, cut at the end to `options.max_tokens` if `truncate` allows it.
text::Encoding encode(const Loaded& model, const Input& input, const text::EncodeOptions& options, bool truncate);

/// The same for two texts, of which the longer is cut first.
text::Encoding encode_pair(const Loaded& model, std::string_view first, std::string_view second, int limit,
                           bool truncate);

/// The id of "mask_token", "cls_token" and so on, if the tokenizer has one.
std::optional<Token> special_id(const Loaded& model, std::string_view role);

Usage usage_of(const text::Encoding& encoding);

/// The tokens that stand for a series' timesteps. Fails unless the model can read it.
Tokens timesteps_of(const Loaded& model, const Series& series);

/// The token that an encoder-decoder's output starts from.
Token decoder_start(const Loaded& model);

}  // namespace simak::tasks
