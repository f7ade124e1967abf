#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/config.h"
#include "engine/runner.h"
#include "schema/matcher.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace simak::tasks {

/// What sentence-transformers saves beside a model. All of it is empty for other models.
struct SentenceFiles {
  Config transformer;             ///< sentence_bert_config.json
  Config model;                   ///< config_sentence_transformers.json
  std::optional<Config> verdict;  ///< Of a LogitScore module: the tokens whose logits are a causal reranker's score.
  bool pools_into_score = false;  ///< A reranker whose score is a Dense module's output for the pooled text.
};

/// Made when the first schema needs it.
struct LazyLexicon {
  std::once_flag once;
  std::shared_ptr<const schema::Lexicon> value;
};

struct TextSide {
  std::optional<text::ChatTemplate> chat_template;
  std::shared_ptr<const text::Tokenizer> tokenizer;
};

/// On another thread, since it takes as long as cached weights do.
std::future<TextSide> start_reading_text_side(const std::filesystem::path& folder);

/// A model with the text side of its folder: all that a task works with.
struct Loaded {
  Loaded(std::shared_ptr<Runner> running, const std::filesystem::path& folder, const Options& options,
         std::future<TextSide> text_side);

  [[nodiscard]] const ModelInfo& info() const { return runner->model().info; }
  /// Fails unless the model can do `task`, and then says which it can.
  void require(std::string_view task) const;

  std::shared_ptr<Runner> runner;
  int user = 0;  ///< See `Job::user`.
  // These two are shared with results, which may outlive the engine.
  std::shared_ptr<const text::Tokenizer> tokenizer;        ///< Null if the model reads numbers.
  std::shared_ptr<const std::vector<std::string>> labels;  ///< Of the outputs of a head that gives labels.

  std::shared_ptr<LazyLexicon> lexicon = std::make_shared<LazyLexicon>();
  std::optional<text::ChatTemplate> chat_template;
  Config config;
  Config generation;  ///< generation_config.json, or config.json without it.
  SentenceFiles sentence;
  std::vector<std::string> tasks;
  std::vector<std::string> language_tags;  ///< Marian: "deu" for each token such as >>deu<<.
  int embedding_width = 0;
  bool takes_type_ids = false;
  bool context_is_chosen = false;  ///< By the user, over the shorter limits that the model's files state.
};

}  // namespace simak::tasks
