#pragma once

#include <cstddef>
#include <cstdint>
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
};

/// Called as a file arrives, with the bytes that are there and the file's size.
using DownloadProgress = std::function<void(std::string_view file, std::uint64_t done, std::uint64_t total)>;

/// How a model is loaded and run.
struct Options {
  Precision precision = Precision::bf16;
  int threads = 0;           ///< 0: as many as the affinity mask and the cgroup quota allow.
  std::size_t kv_bytes = 0;  ///< The most that the KV cache may grow to. 0: half of the free memory.
  int step_tokens = 512;     ///< Tokens in one forward pass. Longer prompts go in chunks.
  bool reuse_prefixes = true;
  DownloadProgress on_download;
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

/// When beam search ends, as `early_stopping` of `transformers`: false, true and "never".
enum class EarlyStopping { heuristic, at_once, never };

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
};

struct ScoreRequest {
  Input text;
  std::optional<Input> target;  ///< What an encoder-decoder is scored on; `text` is then its source.
  int top_logprobs = 0;         ///< Also report this many of the likeliest tokens at each position.
  bool truncate = false;
};

struct EmbedRequest {
  Input text;
  bool truncate = false;
};

}  // namespace simak
