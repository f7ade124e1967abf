#include "tasks/generation_settings.h"

#include <array>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "text/unicode.h"

namespace simak::tasks {
namespace {

constexpr int kMostBeams = 1024;
constexpr int kMostTokens = 1 << 24;
constexpr int kUnlimitedModelTokens = 512;
constexpr double kLarge = 1e6;

/// Settings that would change the result and that simak lacks, each with the value at which it is off.
constexpr std::array<std::pair<std::string_view, double>, 13> kUnsupported{{
    {"num_beam_groups", 1},
    {"penalty_alpha", 0},
    {"guidance_scale", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"encoder_repetition_penalty", 1},
    {"top_h", NAN},
    {"dola_layers", NAN},
    {"constraints", NAN},
    {"force_words_ids", NAN},
    {"exponential_decay_length_penalty", NAN},
    {"watermarking_config", NAN},
    {"max_time", NAN},
}};

void refuse_unsupported(const Config& config) {
  const auto refuse = [](const Config& value) {
    fail(ErrorCode::unsupported, "the setting {} is not supported; remove it to generate without it", value.where());
  };
  for (const auto& [key, off] : kUnsupported) {
    if (const Config value = config[key]; value && !(value.is_number() && value.real() == off)) refuse(value);
  }
  if (config["token_healing"].flag(false)) refuse(config["token_healing"]);
}

/// The request's value, else the model's, else `fallback`. It must lie in [low, high].
template <class Number>
Number setting(std::optional<Number> requested, const Config& config, std::string_view key, double fallback, double low,
               double high) {
  const double value = requested ? static_cast<double>(*requested) : config[key].real(fallback);
  if (value >= low && value <= high) return static_cast<Number>(value);
  fail(requested ? ErrorCode::bad_request : ErrorCode::bad_checkpoint, "{} must be from {} to {}, not {}",
       requested ? std::string(key) : config[key].where(), low, high,
       requested ? fmt::to_string(*requested) : fmt::to_string(value));
}

/// Reads token ids out of the model's settings.
struct TokenReader {
  int vocabulary;

  Tokens operator()(const Config& ids) const {
    Tokens tokens;
    for (const Config& id : ids.items()) {
      tokens.push_back(id.integer());
      if (tokens.back() >= 0 && tokens.back() < vocabulary) continue;
      fail(ErrorCode::bad_checkpoint, "{} is {}, but the model has ids 0 to {}", id.where(), tokens.back(),
           vocabulary - 1);
    }
    return tokens;
  }

  /// For lists in which `transformers` passes over ids that the model cannot write.
  [[nodiscard]] Tokens writable(const Config& ids) const {
    Tokens tokens;
    for (const Config& id : ids.items()) {
      if (id.integer() >= 0 && id.integer() < vocabulary) tokens.push_back(id.integer());
    }
    return tokens;
  }
};

std::optional<Sampling> sampling(const Config& config, const GenerateRequest& request) {
  const bool asked = request.temperature || request.top_k || request.top_p || request.min_p;
  if (!asked && !config["do_sample"].flag(false)) return std::nullopt;
  const Sampling settings{
      .temperature = setting(request.temperature, config, "temperature", 1, 0, kLarge),
      .top_k = setting(request.top_k, config, "top_k", 50, 0, kMostTokens),
      .top_p = setting(request.top_p, config, "top_p", 1, 0, 1),
      .min_p = setting(request.min_p, config, "min_p", 0, 0, 1),
      .typical_p = setting<float>({}, config, "typical_p", 1, 0, 1),
  };
  // Dividing by less would overflow, and the draw is the greedy one long before that.
  return settings.temperature < 1 / kLarge ? std::nullopt : std::optional(settings);
}

void add_biases(Rules& rules, const Config& config, const GenerateRequest& request, TokenReader tokens) {
  for (const Config& entry : config["sequence_bias"].items()) {
    const std::vector<Config> pair = entry.items();
    if (pair.size() != 2 || pair[0].items().empty()) {
      fail(ErrorCode::bad_checkpoint, "{} must be a list of token ids and a bias", entry.where());
    }
    rules.sequence_bias.emplace_back(tokens(pair[0]), pair[1].real());
  }
  for (const Config& entry : config["bad_words_ids"].items()) {
    const Tokens word = tokens(entry);
    if (word.size() > 1 || (word.size() == 1 && !rules.is_end(word[0])))
      rules.sequence_bias.emplace_back(word, -INFINITY);
  }
  for (const auto& [token, bias] : request.logit_bias) {
    if (token < 0 || token >= tokens.vocabulary || !(bias <= kLarge)) {
      fail(ErrorCode::bad_request, "logit_bias cannot give {} to token {}: the model has ids 0 to {}", bias, token,
           tokens.vocabulary - 1);
    }
    rules.sequence_bias.emplace_back(Tokens{token}, bias);
  }
}

EarlyStopping early_stopping(const Config& value) {
  if (value.is_text() && value.text() == "never") return EarlyStopping::never;
  return value.flag(false) ? EarlyStopping::at_once : EarlyStopping::heuristic;
}

/// The length, prompt included, at which the request or the model wants the generation to end.
std::optional<int> wanted_length(const Config& config, const GenerateRequest& request, int start) {
  if (request.max_tokens || config["max_new_tokens"]) {
    return start +
           setting(request.max_tokens, config, request.max_tokens ? "max_tokens" : "max_new_tokens", 0, 1, kMostTokens);
  }
  if (!config["max_length"]) return std::nullopt;
  const int length = config["max_length"].count();
  if (length > start) return length;
  fail(ErrorCode::bad_request, "the prompt has {} tokens, but {} is {}; give --max-tokens", start,
       config["max_length"].where(), length);
}

std::uint64_t random_seed() {
  thread_local std::random_device device;  // It has no state for a forked process to repeat.
  return (std::uint64_t{device()} << 32) | device();
}

}  // namespace

GenerationSettings::GenerationSettings(const Loaded& model, const GenerateRequest& request, int start)
    : stops(request.stop) {
  const Config& config = model.generation;
  refuse_unsupported(config);
  const TokenReader tokens{model.info().vocabulary};

  beams = {
      .width = setting(request.beams, config, request.beams ? "beams" : "num_beams", 1, 1, kMostBeams),
      .length_penalty = setting(request.length_penalty, config, "length_penalty", 1, -10, 10),
      .early_stopping = request.early_stopping.value_or(early_stopping(config["early_stopping"])),
  };
  rules = {
      .prompt_length = start,
      .end_tokens = tokens.writable(config["eos_token_id"]),
      .presence_penalty = setting<float>(request.presence_penalty, config, "presence_penalty", 0, -kLarge, kLarge),
      .frequency_penalty = setting<float>(request.frequency_penalty, config, "frequency_penalty", 0, -kLarge, kLarge),
      .repetition_penalty = setting(request.repetition_penalty, config, "repetition_penalty", 1, 1 / kLarge, kLarge),
      .no_repeat_ngram = setting(request.no_repeat_ngram, config, "no_repeat_ngram_size", 0, 0, kMostTokens),
      .no_source_ngram = setting<int>({}, config, "encoder_no_repeat_ngram_size", 0, 0, kMostTokens),
      .forced_second = tokens(config["forced_bos_token_id"]),
      .forced_last = tokens(config["forced_eos_token_id"]),
      .suppressed = tokens.writable(config["suppress_tokens"]),
      .suppressed_first = tokens.writable(config["begin_suppress_tokens"]),
      .renormalize = config["renormalize_logits"].flag(false),
      .sampling = sampling(config, request),
      .seed = request.seed ? *request.seed : random_seed(),
  };
  if (request.top_logprobs) {
    rules.top_logprobs = setting(request.top_logprobs, config, "top_logprobs", 0, 0, tokens.vocabulary);
    if (beams.width > 1) fail(ErrorCode::bad_request, "beam search gives no logprobs; ask for one beam");
  }
  add_biases(rules, config, request, tokens);
  if (stops.empty()) {
    for (const Config& stop : config["stop_strings"].items()) stops.push_back(stop.text());
  }
  for (const std::string& stop : stops) {
    if (!text::is_valid_utf8(stop)) fail(ErrorCode::bad_request, "a stop string is not valid UTF-8");
  }

  rules.min_length = request.min_tokens || config["min_new_tokens"]
                         ? start + setting(request.min_tokens, config, "min_new_tokens", 0, 0, kMostTokens)
                         : setting<int>({}, config, "min_length", 0, 0, kMostTokens);
  // These would ban the quotation marks that JSON repeats, or the end of a value that is complete.
  if (request.schema || request.tools.choice == ToolChoice::required) {
    if (request.no_repeat_ngram.value_or(0) > 0 || request.min_tokens.value_or(0) > 0) {
      fail(ErrorCode::bad_request, "no_repeat_ngram and min_tokens cannot go with a schema or a required tool call");
    }
    rules.no_repeat_ngram = rules.no_source_ngram = rules.min_length = 0;
  }
  // With no length given, it runs for as long as the model and the cache allow. A prompt that fills the context still
  // gets the one token that follows from it.
  const std::optional<int> context = model.info().context;
  const std::optional<int> wanted = wanted_length(config, request, start);
  const int room = std::max(wanted ? context.value_or(*wanted) : model.runner->longest(beams.width), start + 1);
  const int length = wanted.value_or(context ? room + 1 : start + kUnlimitedModelTokens);
  rules.max_length = std::min(length, room);
  if (room < length) at_max_length = FinishReason::context;
}

}  // namespace simak::tasks
