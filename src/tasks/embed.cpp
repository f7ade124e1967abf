#include <algorithm>

#include "base/fail.h"
#include "tasks/heads.h"
#include "tasks/inputs.h"
#include "tasks/sentence_input.h"
#include "tasks/tasks.h"

namespace simak::tasks {
namespace {

int dimensions_of(const Loaded& model, const EmbedRequest& request) {
  const int width = model.embedding_width;
  if (!request.dimensions) return std::min(model.sentence.model["truncate_dim"].count(width), width);
  if (*request.dimensions >= 1 && *request.dimensions <= width) return *request.dimensions;
  fail(ErrorCode::unsupported, "this model's vectors have from 1 to {} dimensions, not {}", width, *request.dimensions);
}

SentenceInput input_of(const Loaded& model, const EmbedRequest& request) {
  if (const auto* text = std::get_if<std::string>(&request.text)) {
    return encode_sentence(model, request.prompt, *text, {}, request.truncate);
  }
  if (request.prompt.name || !request.prompt.text.value_or("").empty()) {
    fail(ErrorCode::bad_request, "a prompt cannot be added to token ids");
  }
  return {encode(model, request.text, {.max_tokens = trained_limit(model)}, request.truncate)};
}

}  // namespace

Pending<Embedding> embed(const Loaded& model, const EmbedRequest& request) {
  model.require("embed");
  const int dimensions = dimensions_of(model, request);
  auto [input, first] = input_of(model, request);
  const Usage usage = usage_of(input);
  Jobs jobs;
  const Reading vector = read_rows(model, jobs, std::move(input), Readout::embedding, {first, usage.prompt_tokens});
  return after(std::move(jobs), [vector, dimensions, usage] {
    vector->result.values.resize(dimensions);
    return Embedding{std::move(vector->result.values), usage};
  });
}

}  // namespace simak::tasks
