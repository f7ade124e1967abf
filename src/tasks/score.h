#pragma once

#include "search/search.h"
#include "tasks/loaded.h"

namespace simak::tasks {

/// What a `ScoreRequest` puts through a model. Every token after the first is scored.
struct ScoredInput {
  ScoredInput(const Loaded& model, const ScoreRequest& request);

  Tokens tokens;
  Tokens source;
  Usage usage;
};

}  // namespace simak::tasks
