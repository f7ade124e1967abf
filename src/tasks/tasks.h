#pragma once

#include "simak/result.h"
#include "tasks/loaded.h"

// Each task, from a request's text to its result. Every interface goes through these.

namespace simak::tasks {

Stream generate(const Loaded& model, const GenerateRequest& request);
Pending<Score> score(const Loaded& model, const ScoreRequest& request);
Pending<Comparison> compare(std::shared_ptr<const Loaded> model, std::shared_ptr<const Loaded> reference,
                            const ScoreRequest& request);
Pending<Embedding> embed(const Loaded& model, const EmbedRequest& request);
Pending<Relevance> rerank(const Loaded& model, const RerankRequest& request);
Pending<Classification> classify(const Loaded& model, const ClassifyRequest& request);
Pending<Tagging> tag(const Loaded& model, const TagRequest& request);
Pending<Answer> answer(const Loaded& model, const AnswerRequest& request);
Pending<Filling> fill(const Loaded& model, const FillRequest& request);
Pending<Prediction> predict(const Loaded& model, const PredictRequest& request);
/// Its second pass is submitted when the generation has ended, if the model is still there.
Pending<Attention> attention(const std::shared_ptr<const Loaded>& model, const AttentionRequest& request);

}  // namespace simak::tasks
