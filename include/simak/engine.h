#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "simak/error.h"
#include "simak/request.h"
#include "simak/result.h"

namespace simak {

/// A loaded model and the thread that runs it. Any thread may submit; all that is pending is batched together.
/// A request that cannot run throws `Error` at once. Work that is pending when the engine is destroyed is cancelled.
class Engine {
 public:
  /// `model` is a folder, or a Hugging Face id (`org/name[@revision]`), which is downloaded unless it is cached.
  explicit Engine(const std::string& model, const Options& options = {});
  /// Several models that take turns on one pool of threads, and divide `options.kv_bytes` among those that have a
  /// cache.
  static std::vector<Engine> open_together(const std::vector<std::string>& models, const Options& options = {});
  /// Another handle on the same model, for another user. Neither finds the other's prefixes in the cache.
  [[nodiscard]] Engine separate() const;
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  Stream generate(const GenerateRequest& request);
  Pending<Score> score(const ScoreRequest& request);
  /// Scores a text here and in `reference`, which is usually the same model in a higher precision. The work is done
  /// while the result is waited for.
  Pending<Comparison> compare(Engine& reference, const ScoreRequest& request);
  Pending<Embedding> embed(const EmbedRequest& request);
  Pending<Relevance> rerank(const RerankRequest& request);
  Pending<Classification> classify(const ClassifyRequest& request);
  Pending<Tagging> tag(const TagRequest& request);
  Pending<Answer> answer(const AnswerRequest& request);
  Pending<Filling> fill(const FillRequest& request);
  Pending<Prediction> predict(const PredictRequest& request);
  Pending<Attention> attention(const AttentionRequest& request);

  // These three fail for a model that reads numbers.
  [[nodiscard]] Tokenization tokenize(std::string_view text) const;
  /// With special tokens. An id that has no token gives nothing.
  [[nodiscard]] std::string decode(std::span<const Token> ids) const;
  /// What a token adds to a text, which may be part of a character. A special token gives its spelling.
  [[nodiscard]] std::string bytes_of(Token id) const;

  [[nodiscard]] Statistics statistics() const;
  /// Throws, naming what the model can do, unless `task` is one of `Description::tasks`.
  void require(std::string_view task) const;
  [[nodiscard]] Description describe() const;
  /// Takes about a second, and means something only while nothing else runs.
  [[nodiscard]] MachineLimits measure_limits() const;

 private:
  struct State;
  explicit Engine(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

/// A model's tokenizer alone: only its files are downloaded. Any thread may use it.
class Tokenizer {
 public:
  explicit Tokenizer(const std::string& model, const DownloadProgress& on_download = {});

  [[nodiscard]] Tokenization tokenize(std::string_view text) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Describes a model from its config and its tensors' headers. Of safetensors on the hub, only those are fetched.
Inspection inspect(const std::string& model, const InspectRequest& request = {},
                   const DownloadProgress& on_download = {});

/// Brings the cached copy of a model up to date, and returns its folder.
std::filesystem::path pull(const std::string& model, const DownloadProgress& on_download = {});

/// The packed weights that are kept on disk, those that were used last first.
std::vector<CachedWeights> cached_weights();
void clear_cached_weights();

std::string_view version();

}  // namespace simak
