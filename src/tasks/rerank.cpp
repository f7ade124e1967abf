#include "base/fail.h"
#include "tasks/heads.h"
#include "tasks/inputs.h"
#include "tasks/sentence_input.h"
#include "tasks/tasks.h"

namespace simak::tasks {
namespace {

using Activation = float (*)(float);

float identity(float logit) { return logit; }

/// That of a CrossEncoder, which has been kept in three places over time.
Activation activation_of(const Loaded& model) {
  for (const Config& setting :
       {model.sentence.model["activation_fn"], model.config["sentence_transformers"]["activation_fn"],
        model.config["sbert_ce_default_activation_function"]}) {
    if (!setting) continue;
    const std::string name = setting.text();
    if (name.ends_with(".Sigmoid")) return sigmoid;
    if (name.ends_with(".Identity")) return identity;
    if (name.ends_with(".Tanh")) return [](float logit) { return std::tanh(logit); };
    fail(ErrorCode::unsupported, "the activation '{}' ({}) is not supported; --logit gives the score without it", name,
         setting.where());
  }
  return sigmoid;
}

/// Which outputs of the head make the score: one, less another if there is one.
struct Verdict {
  int yes = 0;
  std::optional<int> no;
};

Verdict verdict_of(const Loaded& model) {
  if (!model.sentence.verdict) return {};
  const auto token = [&](const Config& id) {
    if (id.integer() >= 0 && id.integer() < model.info().vocabulary) return id.integer();
    fail(ErrorCode::bad_checkpoint, "{} is {}, which is no token of the model", id.where(), id.integer());
  };
  const Config no = (*model.sentence.verdict)["false_token_id"];
  return {token((*model.sentence.verdict)["true_token_id"]), no ? std::optional(token(no)) : std::nullopt};
}

Reading read_score(const Loaded& model, Jobs& jobs, SentenceInput input) {
  const int length = static_cast<int>(input.encoding.ids.size());
  if (model.sentence.verdict)
    return read_rows(model, jobs, std::move(input.encoding), Readout::task, {length - 1, length});
  if (!model.sentence.pools_into_score) return read_label_logits(model, jobs, std::move(input.encoding));
  return read_rows(model, jobs, std::move(input.encoding), Readout::embedding, {input.first_pooled, length});
}

}  // namespace

Pending<Relevance> rerank(const Loaded& model, const RerankRequest& request) {
  model.require("rerank");
  const Activation activation = request.logit ? identity : activation_of(model);
  const Verdict verdict = verdict_of(model);
  SentenceInput input = encode_sentence(model, request.prompt, request.query, request.text, request.truncate);
  const Usage usage = usage_of(input.encoding);
  Jobs jobs;
  const Reading reading = read_score(model, jobs, std::move(input));
  return after(std::move(jobs), [reading, activation, verdict, usage] {
    const std::vector<float>& logits = reading->result.values;
    return Relevance{activation(logits[verdict.yes] - (verdict.no ? logits[*verdict.no] : 0)), usage};
  });
}

}  // namespace simak::tasks
