#include "search/reading.h"
#include "tasks/inputs.h"
#include "tasks/pending.h"
#include "tasks/tasks.h"

namespace simak::tasks {
namespace {

/// sentence-transformers' limit, which is often below the number of positions.
int sentence_limit(const Loaded& model) {
  const int positions = input_limit(model);
  return std::min(model.sentence["max_seq_length"].count(model.tokenizer->max_length().value_or(positions)), positions);
}

/// The rows that pooling needs. Leaving out the rest saves work, and lets a decoder reuse a cached prefix.
Positions pooled_rows(const Head& head, int first, int end) {
  if (head.pooling == std::vector{PoolMode::first}) return {first, first + 1};
  return {head.pooling == std::vector{PoolMode::last} ? end - 1 : first, end};
}

}  // namespace

Pending<Embedding> embed(const Loaded& model, const EmbedRequest& request) {
  model.require("embed");
  text::Encoding input = encode(model, request.text, {.max_tokens = sentence_limit(model)}, request.truncate);
  const Usage usage = usage_of(input);
  const Positions rows = pooled_rows(model.runner->model().embedding_head, 0, usage.prompt_tokens);
  auto search = std::make_shared<ReadFeatures>(std::move(input.ids), Readout::embedding, rows);
  Jobs jobs;
  jobs.submit(model, search, {}, std::move(input.type_ids));
  return after(std::move(jobs), [search, usage] { return Embedding{std::move(search->result.values), usage}; });
}

}  // namespace simak::tasks
