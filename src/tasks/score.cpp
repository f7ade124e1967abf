#include "tasks/score.h"

#include <cmath>

#include "base/fail.h"
#include "search/reading.h"
#include "tasks/inputs.h"
#include "tasks/pending.h"
#include "tasks/tasks.h"
#include "tasks/translation.h"

namespace simak::tasks {

ScoredInput::ScoredInput(const Loaded& model, const ScoreRequest& request) {
  model.require("score");
  const bool has_encoder = model.info().family == Family::encoder_decoder;
  if (has_encoder != request.target.has_value()) {
    fail(ErrorCode::bad_request, "{}",
         has_encoder ? "an encoder-decoder is scored on a target; give one with --target"
                     : "only an encoder-decoder takes a target; put all the text in the input");
  }
  if (request.top_logprobs < 0) fail(ErrorCode::bad_request, "top_logprobs cannot be {}", request.top_logprobs);

  const int limit = input_limit(model);
  const Translation translation(model, request.languages);
  text::Encoding input = translation.encode_source(request.text, {.max_tokens = limit}, request.truncate);
  usage = usage_of(input);
  tokens = std::move(input.ids);
  if (request.target) {
    const text::EncodeOptions options{.target = true, .max_tokens = limit - 1, .language = translation.target()};
    const text::Encoding target = encode(model, *request.target, options, request.truncate);
    usage.completion_tokens = static_cast<int>(target.ids.size());
    usage.truncated_tokens += target.truncated;
    source = std::exchange(tokens, target.ids);
    tokens.insert(tokens.begin(), translation.start());
  }
  if (tokens.size() < 2) {
    fail(ErrorCode::bad_request, "there is nothing to score: the first token is only context, and no other follows");
  }
}

Pending<Score> score(const Loaded& model, const ScoreRequest& request) {
  ScoredInput input(model, request);
  const Positions rows{0, static_cast<int>(input.tokens.size()) - 1};
  auto search = std::make_shared<ReadLogprobs>(std::move(input.tokens), rows, request.top_logprobs);
  Jobs jobs;
  jobs.submit(model, search, std::move(input.source));
  return after(std::move(jobs), [search, usage = input.usage] {
    Score result{.token_ids = search->sequences().front(), .usage = usage};
    double sum = 0;
    for (const Selected& row : search->result) {
      result.logprobs.push_back(row.target_score);
      sum += row.target_score;
      if (row.candidates.empty()) continue;
      auto& top = result.top_logprobs.emplace_back();
      for (const Candidate& candidate : row.candidates) top.push_back({candidate.token, candidate.score});
    }
    result.perplexity = std::exp(-sum / static_cast<double>(result.logprobs.size()));
    return result;
  });
}

}  // namespace simak::tasks
