#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace simak {

using Token = std::int32_t;

enum class Precision {
  f32,
  bf16,  ///< 16 bits a weight, and at least as accurate as bfloat16 arithmetic.
  int8,  ///< These two quantise the weights as they are loaded.
  int4,
};

constexpr std::string_view name_of(Precision precision) {
  return std::array{"f32", "bf16", "int8", "int4"}.at(static_cast<std::size_t>(precision));
}

enum class DeviceKind { cpu, cuda };

/// Called as a file arrives, with the bytes that are there and the file's size.
using DownloadProgress = std::function<void(std::string_view file, std::uint64_t done, std::uint64_t total)>;

/// Stretches rotary positions, in a model whose config.json has no scaling of its own.
struct RopeScaling {
  std::string type;  ///< A `rope_type` of `transformers`: "linear", "dynamic" or "yarn".
  double factor = 1;
};

/// How a model is loaded and run.
struct Options {
  Precision precision = Precision::bf16;
  DeviceKind device = DeviceKind::cpu;
  int threads = 0;           ///< 0: as many as the affinity mask and the cgroup quota allow.
  std::size_t kv_bytes = 0;  ///< The most that the KV cache may grow to. 0: half of the free memory.
  /// Tokens in one forward pass. Longer prompts go in chunks. By default, enough to keep the device busy.
  std::optional<int> step_tokens;
  bool reuse_prefixes = true;
  bool kv_int8 = false;              ///< Keep keys and values in 8 bits.
  bool cache_weights = true;         ///< Keep packed weights on disk, so that the next start only maps them.
  std::optional<std::string> draft;  ///< A smaller model with the same tokenizer, which proposes tokens.
  std::optional<int> context;        ///< The most tokens in a sequence, in place of the length that the model states.
  std::optional<RopeScaling> rope_scaling;
  std::filesystem::path adapter;  ///< The folder of a PEFT LoRA adapter, which is merged into the weights.
  DownloadProgress on_download;

  [[nodiscard]] int tokens_in_step() const { return step_tokens.value_or(device == DeviceKind::cuda ? 8192 : 512); }
};

/// An assistant's request to run a tool.
struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< A JSON object. Empty stands for {}.
};

/// One turn of a conversation. Empty fields after `content` are left out of what the chat template sees.
struct Message {
  std::string role;
  std::string content;
  std::vector<ToolCall> tool_calls;
  std::string tool_call_id;  ///< Of a tool's result: the call that it answers.
  std::string name;          ///< Of the tool or the speaker.
  std::string reasoning;     ///< What an assistant thought before it answered.
};

/// Text, or token ids that are used exactly as they are.
using Input = std::variant<std::string, std::vector<Token>>;

/// For a multilingual translator, in its own codes: "de_DE" (mBART), "de" (M2M100), "deu_Latn" (NLLB), "deu" (Marian).
struct LanguagePair {
  std::optional<std::string> source;
  std::optional<std::string> target;
};

/// When beam search ends, as `early_stopping` of `transformers`: false, true and "never".
enum class EarlyStopping { heuristic, at_once, never };

enum class ToolChoice {
  automatic,  ///< The model answers, or calls tools.
  none,       ///< The tools are not shown to it.
  required,   ///< It calls one tool, with arguments that follow the tool's schema.
};

struct Tools {
  std::vector<std::string> offered;  ///< Each as JSON: {"type": "function", "function": {"name", "parameters"...}}.
  ToolChoice choice = ToolChoice::automatic;
  std::optional<std::string> name;  ///< With `required`: which.
  bool parallel = true;             ///< If not, the reply ends with its first call.
  bool strict = false;              ///< Calls that the model chooses to make follow their tools' schemas too.
};

/// Settings that are left empty come from the model's generation_config.json.
struct GenerateRequest {
  /// Text becomes one user turn where the model has a chat template, unless `raw` is set.
  std::variant<std::string, std::vector<Token>, std::vector<Message>> prompt;
  std::optional<std::string> system;
  bool raw = false;
  bool truncate = false;  ///< Cut a prompt that is too long, instead of refusing it.

  std::optional<int> max_tokens;
  std::optional<int> min_tokens;  ///< The end token is banned until there are this many.
  std::vector<std::string> stop;  ///< The text ends before the first of these.

  std::optional<float> temperature;  ///< 0 is greedy.
  std::optional<int> top_k;          ///< 0 keeps every token.
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<std::uint64_t> seed;

  std::optional<float> repetition_penalty;
  float presence_penalty = 0;   ///< Taken from the logit of each token that has been generated.
  float frequency_penalty = 0;  ///< The same, once for each time that it was.
  std::optional<int> no_repeat_ngram;
  std::vector<std::pair<Token, float>> logit_bias;

  std::optional<int> beams;
  std::optional<float> length_penalty;
  std::optional<EarlyStopping> early_stopping;

  LanguagePair languages;
  bool speculate = true;  ///< Check guessed tokens several at a time. It changes the speed, and never the result.

  std::optional<std::string> schema;  ///< A JSON Schema: the text is JSON that follows it.
  std::optional<int> top_logprobs;  ///< Report each token's log-probability, and this many of the likeliest beside it.

  // For a chat template.
  Tools tools;
  std::string template_variables;   ///< A JSON object, such as {"enable_thinking": false}, or empty.
  bool separate_reasoning = false;  ///< What the model writes between <think> and </think> is not part of the text.
};

struct ScoreRequest {
  Input text;
  std::optional<Input> target;  ///< What an encoder-decoder is scored on; `text` is then its source.
  int top_logprobs = 0;         ///< Also report this many of the likeliest tokens at each position.
  bool truncate = false;
  LanguagePair languages;
};

/// What a sentence model is told before a text. With neither field, the model's default prompt is used, if it has one.
struct Instruction {
  std::optional<std::string> name;  ///< One of the `prompts` in config_sentence_transformers.json.
  std::optional<std::string> text;  ///< Empty text turns the default prompt off.
};

struct EmbedRequest {
  Input text;
  bool truncate = false;
  Instruction prompt;
  std::optional<int> dimensions;  ///< Keep only the first so many values. They are not normalised again.
};

struct RerankRequest {
  std::string query;
  std::string text;
  bool truncate = false;
  Instruction prompt;
  bool logit = false;  ///< Leave out the model's activation, which is often a sigmoid.
};

struct ClassifyRequest {
  std::string text;
  std::optional<std::string> pair;  ///< The second text, for a model that judges two.
  bool truncate = false;
  /// If there are any, an NLI model judges for each whether the text entails `hypothesis`, with the label for {}.
  std::vector<std::string> labels;
  std::string hypothesis = "This example is {}.";
  bool multi_label = false;  ///< Score each label by itself, so that the scores need not add up to 1.
};

/// How the labels of tokens become entities, as `aggregation_strategy` of `transformers`.
enum class Aggregation {
  none,     ///< Each labelled token is an entity.
  simple,   ///< Neighbouring tokens are joined by their B- and I- labels.
  first,    ///< Whole words are joined, each with the label of its first token,
  average,  ///< with the best of its tokens' mean scores,
  max,      ///< or with the label of its surest token.
};

struct TagRequest {
  std::string text;
  Aggregation aggregation = Aggregation::simple;
  std::optional<int> overlap;  ///< Tokens that a long text's windows share. The default is 128, at most half a window.
};

struct AnswerRequest {
  std::string question;
  std::string text;
  int max_answer_tokens = 15;
  bool allow_no_answer = false;  ///< For a model that was trained on unanswerable questions too.
  std::optional<int> window;   ///< Tokens in a window, with the question. The default is 384, if the model takes them.
  std::optional<int> overlap;  ///< As for `TagRequest`.
};

struct FillRequest {
  std::string text;  ///< With the model's mask token, once or more.
  int top_k = 5;
  bool truncate = false;
};

/// A numeric sequence, for a recurrent model.
struct Series {
  std::vector<float> values;  ///< One timestep after another.
  int width = 1;              ///< How many values a timestep has.
};

struct PredictRequest {
  Series series;
};

struct AttentionRequest {
  /// The prompt, and how it is read. The other settings count only if `max_tokens` is set: the maps then cover the
  /// tokens that `generate` gives too.
  GenerateRequest input;
  std::optional<Series> series;  ///< In place of the prompt, for a model that reads numbers.
  std::optional<Input> target;   ///< What an encoder-decoder's decoder is given, in place of generating.
  std::vector<int> layers;       ///< Counted from 0. Empty: all.
  std::vector<int> heads;
  std::optional<std::size_t> max_weights;  ///< Maps with more weights in all are refused before they are made.
};

/// What `inspect` works out the memory for.
struct InspectRequest {
  Precision precision = Precision::bf16;
  std::optional<int> context;  ///< The default is the model's, or 512 if its positions have no limit.
  int batch = 1;
};

}  // namespace simak
