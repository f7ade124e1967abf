#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "simak/request.h"

namespace simak {

struct Usage {
  int prompt_tokens = 0;
  int cached_tokens = 0;  ///< Prompt tokens whose keys and values were there already.
  int completion_tokens = 0;
  int truncated_tokens = 0;  ///< Input tokens that were cut off because the request allowed it.
};

/// Seconds since the request was submitted.
struct Timings {
  double first_token = 0;
  double total = 0;
};

enum class FinishReason {
  end,      ///< The model wrote an end token.
  stop,     ///< A stop string.
  length,   ///< The limit on new tokens.
  context,  ///< The model's context is full.
};

struct Generation {
  std::string text;
  std::vector<Token> token_ids;  ///< New tokens, with the end token.
  FinishReason finish_reason = FinishReason::end;
  std::optional<float> score;  ///< Beam search only: the log-probability after the length penalty.
  Usage usage;
  Timings timings;
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

struct Score {
  std::vector<Token> token_ids;                         ///< An encoder-decoder's begin with its start token.
  std::vector<float> logprobs;                          ///< One for each token after the first.
  std::vector<std::vector<TokenLogprob>> top_logprobs;  ///< Beside `logprobs`, if they were asked for.
  double perplexity = 0;
  Usage usage;
};

struct Embedding {
  std::vector<float> values;
  Usage usage;
};

struct Relevance {
  float score = 0;
  Usage usage;
};

struct Label {
  std::string label;
  float score = 0;
};

struct Classification {
  std::vector<Label> labels;  ///< All of them, the best first.
  Usage usage;
};

/// A part of an input.
struct Span {
  std::string text;
  std::size_t start = 0;  ///< [start, end) in code points.
  std::size_t end = 0;
};

struct Entity {
  std::string label;
  Span span;
  float score = 0;
};

struct Tagging {
  std::vector<Entity> entities;  ///< In the order of the text.
  Usage usage;
};

struct Answer {
  Span span;  ///< Empty if the text has no answer.
  float score = 0;
  Usage usage;
};

struct Filler {
  std::string text;
  Token token = 0;
  float score = 0;
};

struct Filling {
  std::vector<std::vector<Filler>> masks;  ///< For each mask, the likeliest tokens, the best first.
  Usage usage;
};

struct Tokenization {
  std::vector<Token> token_ids;
  std::vector<std::string> tokens;
  std::vector<std::pair<std::size_t, std::size_t>> offsets;  ///< [start, end) in code points.
};

enum class Family { decoder_only, encoder_only, encoder_decoder };

/// What was loaded, and how it runs.
struct Description {
  std::string architecture;
  Family family = Family::decoder_only;
  int vocabulary = 0;
  std::optional<int> context;  ///< Empty where positions have no limit.
  bool has_chat_template = false;
  std::size_t weight_bytes = 0;  ///< As packed in memory.
  std::size_t kv_bytes_per_token = 0;
  std::string device;  ///< Such as "cpu (avx2)".
  int threads = 0;
  std::vector<std::string> tasks;  ///< What it can do: "generate", "chat", "embed" and so on.
};

/// What this machine can do at best, with the engine's threads and precision.
struct MachineLimits {
  double read_bytes_per_second = 0;
  double matrix_flops = 0;
};

/// A result that is being worked on. Destroying it cancels the work.
template <class Result>
class Pending {
 public:
  class Source {
   public:
    virtual ~Source() = default;
    virtual bool wait(std::chrono::milliseconds timeout) = 0;
    virtual Result get() = 0;
  };

  explicit Pending(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  /// Whether `get` would return at once, after waiting no longer than `timeout`.
  [[nodiscard]] bool ready(std::chrono::milliseconds timeout = {}) const { return source_->wait(timeout); }
  /// Waits for the result, or throws the request's `Error`. Call it once.
  Result get() { return source_->get(); }

 protected:
  [[nodiscard]] Source& source() const { return *source_; }

 private:
  std::unique_ptr<Source> source_;
};

/// A generation whose text can be read as it is written.
class Stream : public Pending<Generation> {
 public:
  class Source : public Pending<Generation>::Source {
   public:
    virtual std::optional<std::string> next(std::chrono::milliseconds timeout) = 0;
  };

  explicit Stream(std::unique_ptr<Source> source) : Pending(std::move(source)) {}

  /// The text since the last call: whole characters, and nothing that may become a stop string.
  /// It is empty if none came within `timeout`, and absent after the end. Beams give theirs in one piece.
  std::optional<std::string> next(std::chrono::milliseconds timeout = std::chrono::hours(24)) {
    return static_cast<Source&>(source()).next(timeout);
  }
};

}  // namespace simak
