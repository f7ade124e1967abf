#include "tasks/inputs.h"

#include <algorithm>
#include <cmath>
#include <utility>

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

Tokens timesteps_of(const Loaded& model, const Series& series) {
  const int width = model.info().input_values;
  if (series.values.empty()) fail(ErrorCode::bad_request, "the input is empty: it has no values");
  if (series.width != width || series.values.size() % width != 0) {
    fail(ErrorCode::bad_request, "the values are {} to a timestep, but this model's input_size is {}", series.width,
         width);
  }
  const std::size_t length = series.values.size() / width;
  if (!model.info().fixed_length && std::cmp_greater(length, input_limit(model))) {
    fail(ErrorCode::bad_request, "the input has {} timesteps, but the model takes at most {}; see --context", length,
         input_limit(model));
  }
  const auto invalid = std::ranges::find_if(series.values, [](float value) { return !std::isfinite(value); });
  if (invalid != series.values.end()) {
    fail(ErrorCode::bad_request, "timestep {} has a value that is not a finite float32",
         (invalid - series.values.begin()) / width + 1);
  }
  return Tokens(length);
}

Token decoder_start(const Loaded& model) {
  for (const std::string_view key : {"decoder_start_token_id", "bos_token_id"}) {
    for (const Config* config : {&model.generation, &model.config}) {
      const Config id = (*config)[key];
      if (!id) continue;
      if (id.integer() >= 0 && id.integer() < model.info().vocabulary) return id.integer();
      fail(ErrorCode::bad_checkpoint, "{} is {}, but the model has ids 0 to {}", id.where(), id.integer(),
           model.info().vocabulary - 1);
    }
  }
  return model.config["decoder_start_token_id"].integer();
}

}  // namespace simak::tasks
