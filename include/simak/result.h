#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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

/// What varies from one run to the next.
struct Timings {
  double first_token = 0;  ///< These two are seconds since the request was submitted.
  double total = 0;
  int drafted_tokens = 0;  ///< Guesses that the model checked, and those of them that were right.
  int accepted_tokens = 0;
};

enum class FinishReason {
  end,      ///< The model wrote an end token.
  stop,     ///< A stop string.
  length,   ///< The limit on new tokens.
  context,  ///< The model's context is full.
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

/// A generated token, by the model's own distribution: before any penalty, bias, schema or temperature.
struct ScoredToken : TokenLogprob {
  std::vector<TokenLogprob> top;
};

/// A piece of a tool call. The first piece of each has its whole name, and later ones have none.
struct CallDelta {
  int index = 0;
  std::string name;
  std::string arguments;
};

/// What a generation has added. The deltas of each field, end to end, are that field of the `Generation`.
struct Delta {
  std::string text;  ///< Whole characters, and nothing that may become a stop string.
  std::string reasoning;
  std::vector<CallDelta> tool_calls;
  std::vector<ScoredToken> logprobs;

  [[nodiscard]] bool empty() const {
    return text.empty() && reasoning.empty() && tool_calls.empty() && logprobs.empty();
  }
};

struct Generation {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;   ///< They have no ids.
  std::vector<ScoredToken> logprobs;  ///< Beside `token_ids`, if they were asked for.
  std::vector<Token> token_ids;       ///< New tokens, with the end token.
  FinishReason finish_reason = FinishReason::end;
  std::optional<float> score;  ///< Beam search only: the log-probability after the length penalty.
  Usage usage;
  Timings timings;
};

struct Score {
  std::vector<Token> token_ids;                         ///< An encoder-decoder's begin with its start token.
  std::vector<float> logprobs;                          ///< One for each token after the first.
  std::vector<std::vector<TokenLogprob>> top_logprobs;  ///< Beside `logprobs`, if they were asked for.
  double perplexity = 0;
  Usage usage;
};

/// How far a model's predictions are from a reference's, on one text.
struct Comparison {
  int positions = 0;          ///< How many tokens were predicted.
  double kl = 0;              ///< The mean of KL(reference || model), in nats.
  double top1_agreement = 0;  ///< The share of positions at which both find the same token likeliest.
  double perplexity = 0;
  double reference_perplexity = 0;
  Usage usage;
};

/// An entry of the cache of packed weights. A damaged one has only a file and a size.
struct CachedWeights {
  std::string model;  ///< Its folder.
  std::string precision;
  std::string adapter;
  std::string file;
  std::uint64_t bytes = 0;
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

struct Prediction {
  std::vector<float> values;
  Usage usage;
};

enum class MapKind { encoder, decoder, cross };

constexpr std::string_view name_of(MapKind kind) {
  return kind == MapKind::encoder ? "encoder" : kind == MapKind::decoder ? "decoder" : "cross";
}

/// A token, as it is listed in the vocabulary and as it reads.
struct ShownToken {
  std::string token;
  std::string text;
};

/// The weights of one kind of attention. Each query's add up to 1.
struct AttentionMap {
  MapKind kind = MapKind::encoder;
  std::vector<int> layers;  ///< Those of the request that this kind has, ascending.
  std::vector<int> heads;
  int queries = 0;
  int keys = 0;
  std::vector<float> weights;  ///< [layer][head][query][key]

  /// Where a head's weights start. These count along `layers` and `heads`.
  [[nodiscard]] std::size_t offset(std::size_t layer, std::size_t head) const {
    return (layer * heads.size() + head) * queries * keys;
  }
  [[nodiscard]] std::span<const float> head(std::size_t layer, std::size_t head) const {
    return {weights.data() + offset(layer, head), offset(0, 1)};
  }
};

struct Attention {
  std::vector<AttentionMap> maps;
  std::vector<ShownToken> tokens;         ///< An encoder-decoder's are its decoder's, from the start token on.
  std::vector<ShownToken> source_tokens;  ///< Only of an encoder-decoder.
  std::optional<std::string> text;        ///< What was generated.
  Usage usage;

  /// Which tokens a map's rows and columns are. Attention that pools a sequence has one row, which is no token's.
  [[nodiscard]] std::vector<ShownToken> queries_of(const AttentionMap& map) const;
  [[nodiscard]] const std::vector<ShownToken>& keys_of(const AttentionMap& map) const;
  /// A page that shows the maps, and needs nothing else.
  [[nodiscard]] std::string html(std::string_view title) const;
  /// A safetensors file with a tensor for each map, and the tokens as metadata.
  [[nodiscard]] std::string safetensors() const;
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
  std::int64_t weights = 0;      ///< The values of its matrices.
  std::size_t weight_bytes = 0;  ///< As packed in memory.
  std::size_t kv_bytes_per_token = 0;
  std::string device;  ///< Such as "cpu (avx2)".
  int threads = 0;
  std::vector<std::string> tasks;  ///< What it can do: "generate", "chat", "embed" and so on.
};

/// How busy a model is, as of its last step. A request may be several jobs, such as the windows of a long text.
struct Statistics {
  int running = 0;  ///< Jobs that have begun.
  int waiting = 0;
  std::uint64_t steps = 0;
  std::uint64_t preemptions = 0;
  std::uint64_t drafted_tokens = 0;  ///< As in `Timings`.
  std::uint64_t accepted_tokens = 0;
  int pages = 0;  ///< Of the KV cache, that jobs hold. Prefixes that are only kept for reuse do not count.
  std::size_t kv_bytes = 0;
  std::size_t kv_capacity_bytes = 0;
  /// Summed over the steps so far: the slots in the pages of decoders' sequences, and those that hold a token.
  std::uint64_t allocated_slots = 0;
  std::uint64_t filled_slots = 0;
};

/// One kind of attention in a model.
struct AttentionLayers {
  MapKind kind = MapKind::encoder;
  int layers = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  std::optional<int> window;  ///< How many keys a sliding layer sees, if there is any such layer.
  int sliding_layers = 0;

  [[nodiscard]] std::string_view sharing() const {
    return kv_heads == query_heads ? "MHA" : kv_heads == 1 ? "MQA" : "GQA";
  }
};

/// What a model is made of.
struct Inspection {
  std::string architecture;
  Family family = Family::decoder_only;
  int width = 0;
  int vocabulary = 0;
  std::vector<AttentionLayers> attention;
  std::vector<std::pair<std::string, std::string>> traits;  ///< Such as "norm" and "RMSNorm".
  std::int64_t parameters = 0;                              ///< Tied ones count once.
  std::vector<std::pair<std::string, std::int64_t>> parts;  ///< They add up to `parameters`.
  std::size_t weight_bytes = 0;                             ///< As packed in memory.
  std::size_t kv_bytes_per_token = 0;                       ///< Of a decoder's own past.
  int context = 0;
  int batch = 0;
  /// For `batch` sequences of `context` tokens, and as many in each source, in whole pages.
  std::size_t kv_bytes = 0;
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
    virtual std::optional<Delta> next(std::chrono::milliseconds timeout) = 0;
    virtual Usage usage() = 0;
  };

  explicit Stream(std::unique_ptr<Source> source) : Pending(std::move(source)) {}

  /// What came since the last call. It is empty if nothing did within `timeout`, and absent after the end. Beams give
  /// theirs in one piece.
  std::optional<Delta> next(std::chrono::milliseconds timeout = std::chrono::hours(24)) {
    return static_cast<Source&>(source()).next(timeout);
  }
  /// For one that is given up: the prompt's tokens, and those that have been written so far. Beams have written none.
  [[nodiscard]] Usage usage() const { return static_cast<Source&>(source()).usage(); }
};

}  // namespace simak
