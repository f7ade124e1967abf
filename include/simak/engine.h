#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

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
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  Stream generate(const GenerateRequest& request);
  Pending<Score> score(const ScoreRequest& request);
  Pending<Embedding> embed(const EmbedRequest& request);
  Pending<Relevance> rerank(const RerankRequest& request);
  Pending<Classification> classify(const ClassifyRequest& request);
  Pending<Tagging> tag(const TagRequest& request);
  Pending<Answer> answer(const AnswerRequest& request);
  Pending<Filling> fill(const FillRequest& request);
  Pending<Prediction> predict(const PredictRequest& request);
  Pending<Attention> attention(const AttentionRequest& request);

  /// Throws, naming what the model can do, unless `task` is one of `Description::tasks`.
  void require(std::string_view task) const;
  [[nodiscard]] Description describe() const;
  /// Takes about a second, and means something only while nothing else runs.
  [[nodiscard]] MachineLimits measure_limits() const;

 private:
  struct State;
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

std::string_view version();

}  // namespace simak
