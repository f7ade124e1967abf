#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/config.h"
#include "engine/runner.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace simak::tasks {

/// A model with the text side of its folder: all that a task works with.
struct Loaded {
  Loaded(const std::filesystem::path& folder, const Options& options);

  [[nodiscard]] const ModelInfo& info() const { return runner->model().info; }
  /// Fails unless the model can do `command`, and then says which it can.
  void require(std::string_view command) const;

  std::unique_ptr<Runner> runner;
  std::shared_ptr<const text::Tokenizer> tokenizer;  ///< Shared with results, which may outlive the engine.
  std::optional<text::ChatTemplate> chat_template;
  Config config;
  Config generation;  ///< generation_config.json, or config.json without it.
  Config sentence;    ///< sentence_bert_config.json
  Config prompts;     ///< config_sentence_transformers.json
  bool has_modules = false;  ///< Whether it is a sentence-transformers model.
};

}  // namespace simak::tasks
