#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "search/reading.h"
#include "tasks/inputs.h"
#include "tasks/pending.h"
#include "tasks/tasks.h"

namespace simak::tasks {

Pending<Filling> fill(const Loaded& model, const FillRequest& request) {
  model.require("fill");
  const std::optional<Token> mask = special_id(model, "mask_token");
  if (!mask) fail(ErrorCode::unsupported, "this model's tokenizer names no mask_token");
  if (request.top_k < 1) fail(ErrorCode::bad_request, "top_k must be at least 1, not {}", request.top_k);
  text::Encoding input = encode(model, request.text, {.max_tokens = trained_limit(model)}, request.truncate);
  const Usage usage = usage_of(input);
  std::vector<int> masks;
  for (int position = 0; position < usage.prompt_tokens; ++position) {
    if (input.ids[position] == mask) masks.push_back(position);
  }
  if (masks.empty()) {
    fail(ErrorCode::bad_request, "there is no {} to fill in {}", model.tokenizer->token_of(*mask),
         input.truncated > 0 ? "the part of the text that the model takes" : "the text");
  }

  auto search = std::make_shared<ReadLogprobs>(std::move(input.ids), Positions{masks.front(), masks.back() + 1},
                                               std::min(request.top_k, model.info().vocabulary));
  Jobs jobs;
  jobs.submit(model, search);
  return after(std::move(jobs), [search, masks, tokenizer = model.tokenizer, usage] {
    Filling result{.usage = usage};
    for (const int position : masks) {
      std::vector<Filler>& fillers = result.masks.emplace_back();
      for (const Candidate& candidate : search->result[position - masks.front()].candidates) {
        fillers.push_back(
            {tokenizer->decode({&candidate.token, 1}, false), candidate.token, std::exp(candidate.score)});
      }
    }
    return result;
  });
}

}  // namespace simak::tasks
