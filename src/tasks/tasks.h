#pragma once

#include "simak/result.h"
#include "tasks/loaded.h"

// Each task, from a request's text to its result. Every interface goes through these.

namespace simak::tasks {

Stream generate(const Loaded& model, const GenerateRequest& request);
Pending<Score> score(const Loaded& model, const ScoreRequest& request);
Pending<Embedding> embed(const Loaded& model, const EmbedRequest& request);

}  // namespace simak::tasks
