#include "tasks/inputs.h"

#include "base/fail.h"

namespace simak::tasks {
namespace {

/// For models with no limit on positions: the time of attention grows with the square of the length.
constexpr int kLongestInput = 32768;

}  // namespace

int input_limit(const Loaded& model) { return model.info().context.value_or(kLongestInput); }

int trained_limit(const Loaded& model) {
  const int positions = input_limit(model);
  if (model.context_is_chosen) return positions;
  const Config stated = model.sentence.transformer["max_seq_length"];
  return std::min(stated.count(model.tokenizer->max_length().value_or(positions)), positions);
}

void check_truncation(int kept, int cut, bool allowed) {
  if (cut == 0 || allowed) return;
  fail(ErrorCode::bad_request, "the input has {} tokens, but the model takes at most {}; shorten it or use --truncate",
       kept + cut, kept);
}

text::Encoding encode(const Loaded& model, const Input& input, const text::EncodeOptions& options, bool truncate) {
  text::Encoding encoding;
  if (const auto* text = std::get_if<std::string>(&input)) {
    encoding = model.tokenizer->encode(*text, options);
  } else {
    encoding.ids = std::get<Tokens>(input);
    const int size = static_cast<int>(encoding.ids.size());
    encoding.truncated = std::max(size - options.max_tokens.value_or(size), 0);
    encoding.ids.resize(size - encoding.truncated);
  }
  check_truncation(static_cast<int>(encoding.ids.size()), encoding.truncated, truncate);
  return encoding;
}

text::Encoding encode_pair(const Loaded& model, std::string_view first, std::string_view second, int limit,
                           bool truncate) {
  text::Encoding encoding = model.tokenizer->encode_pair(first, second, {.max_tokens = limit});
  check_truncation(static_cast<int>(encoding.ids.size()), encoding.truncated, truncate);
  return encoding;
}

std::optional<Token> special_id(const Loaded& model, std::string_view role) {
  const std::optional<std::string> token = model.tokenizer->special_token(role);
  return token ? model.tokenizer->id_of(*token) : std::nullopt;
}

Usage usage_of(const text::Encoding& encoding) {
  return {.prompt_tokens = static_cast<int>(encoding.ids.size()), .truncated_tokens = encoding.truncated};
}

Token decoder_start(const Loaded& model) {
  for (const std::string_view key : {"decoder_start_token_id", "bos_token_id"}) {
    for (const Config* config : {&model.generation, &model.config}) {
      if ((*config)[key]) return (*config)[key].integer();
    }
  }
  return model.config["decoder_start_token_id"].integer();
}

}  // namespace simak::tasks
