#include "server/routes/generation.h"

#include <fmt/format.h>

#include <charconv>

namespace simak::server {
namespace {

constexpr int kMostChoices = 128;
constexpr std::size_t kMostStops = 64;
constexpr std::size_t kLongestStop = 1024;

std::vector<std::string> read_stops(const Value& stop) {
  std::vector<std::string> stops;
  for (const Value& item : stop.is_text() ? std::vector{stop} : stop.items()) {
    std::string text = item.text();
    if (text.size() > kLongestStop) item.refuse(fmt::format("is longer than {} bytes", kLongestStop));
    if (!text.empty()) stops.push_back(std::move(text));
  }
  if (stops.size() > kMostStops) stop.refuse(fmt::format("has more than {} strings", kMostStops));
  return stops;
}

std::vector<std::pair<Token, float>> read_biases(const Value& object) {
  std::vector<std::pair<Token, float>> biases;
  object.each_member([&](std::string_view key, const Value& bias) {
    Token token = 0;
    const auto [stop, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc{} || stop != key.data() + key.size()) object.refuse("must have token ids as its keys");
    biases.emplace_back(token, *bias.real(-100, 100));
  });
  return biases;
}

std::optional<EarlyStopping> read_early_stopping(const Value& value) {
  if (!value) return std::nullopt;
  if (!value.is_text()) return value.flag() ? EarlyStopping::at_once : EarlyStopping::heuristic;
  if (value.text() != "never") value.refuse("must be true, false or \"never\"");
  return EarlyStopping::never;
}

}  // namespace

Parameters generation_parameters() {
  return {
      kModel,
      kTruncate,
      {"temperature", "number",
       "0 is greedy. Settings that are left out come from the model's generation_config.json."},
      {"top_p", "number", "Sample from the likeliest tokens that add up to this."},
      {"top_k", "integer", "Sample from this many of the likeliest tokens. 0 and -1 keep all."},
      {"min_p", "number", "Drop tokens below this times the likeliest one."},
      {"seed", "integer", "Makes sampling repeatable."},
      {"stop", "string|array", "The text ends before the first of these."},
      {"min_tokens", "integer", "No end token before this many new tokens."},
      {"presence_penalty", "number", "Taken once from the logit of a token that has been generated."},
      {"frequency_penalty", "number", "The same, for each time that it was."},
      {"repetition_penalty", "number", "Above 1 discourages repeats."},
      {"no_repeat_ngram", "integer", "Never repeat this many tokens in a row."},
      {"logit_bias", "object", "Numbers from -100 to 100 to add to logits, by token id."},
      {"num_beams", "integer", "Width of the beam search."},
      {"length_penalty", "number", "A beam's score is divided by its length to this power."},
      {"early_stopping", "boolean|string", "When beam search ends, as in transformers."},
      {"speculate", "boolean", "Check guessed tokens several at a time (default: true). The output is the same."},
      {"source_lang", "string", "For a multilingual translator, in its own codes."},
      {"target_lang", "string", "For a multilingual translator, in its own codes."},
      {"user", "string", kUnused},
  };
}

GenerateRequest read_generation(const Call& call) {
  const Value& body = call.body;
  GenerateRequest request{
      .truncate = call.truncates(),
      .min_tokens = body["min_tokens"].integer(0),
      .stop = read_stops(body["stop"]),
      .temperature = body["temperature"].real(0, 100),
      .top_k = body["top_k"].integer(-1),
      .top_p = body["top_p"].real(0, 1),
      .min_p = body["min_p"].real(0, 1),
      .seed = body["seed"].bits(),
      .repetition_penalty = body["repetition_penalty"].real(0, 100),
      .presence_penalty = body["presence_penalty"].real(-100, 100).value_or(0),
      .frequency_penalty = body["frequency_penalty"].real(-100, 100).value_or(0),
      .no_repeat_ngram = body["no_repeat_ngram"].integer(0),
      .logit_bias = read_biases(body["logit_bias"]),
      .beams = body["num_beams"].integer(1),
      .length_penalty = body["length_penalty"].real(-10, 10),
      .early_stopping = read_early_stopping(body["early_stopping"]),
      .languages = {body["source_lang"].optional_text(), body["target_lang"].optional_text()},
      .speculate = body["speculate"].flag(true),
  };
  if (request.top_k == -1) request.top_k = 0;
  return request;
}

Parameters choice_parameters() {
  return {
      {"n", "integer", "Choices for each prompt. Their seeds count up from `seed`."},
      {"stream", "boolean", "Send the text as it is written, as server-sent events."},
      {"stream_options", "object", "With `include_usage`, a last chunk has the usage."},
  };
}

std::size_t read_choice_count(const Call& call) {
  const Value n = call.body["n"];
  const int count = n.integer(1, kMostChoices).value_or(1);
  if (count > 1 && call.body["num_beams"].integer(1) > 1) n.refuse("must be 1 with beams, which give their best alone");
  return count;
}

void start_choices(Call& call, GenerateRequest request, std::size_t count) {
  for (std::size_t choice = 0; choice < count; ++choice) {
    call.check_interest();
    call.streams.push_back(call.engine().generate(request));
    if (request.seed) ++*request.seed;
  }
}

}  // namespace simak::server
