#include <algorithm>
#include <numeric>

#include "server/routes/inputs.h"
#include "server/routes/routes.h"

namespace simak::server {
namespace {

std::string document_text(const Value& document) {
  if (document.type() != "object") return document.text();
  document.allow({"text"});
  return document["text"].text();
}

Response answer_rerank(Call& call) {
  const Value& body = call.body;
  Engine& engine = call.choose_model("rerank");
  const std::vector<Value> documents = body["documents"].required().items();
  const std::size_t kept = std::min<std::size_t>(body["top_n"].integer(1).value_or(kMostInputs), documents.size());
  RerankRequest request{.query = body["query"].text(),
                        .truncate = call.truncates(),
                        .prompt = read_instruction(body),
                        .logit = body["logit"].flag()};
  const std::vector<Relevance> results = call.run_all(documents, [&](const Value& document) {
    request.text = document_text(document);
    return engine.rerank(request);
  });

  std::vector<std::size_t> order(results.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return std::pair(-results[index].score, index); });
  const auto entry = [&](JsonWriter& json, std::size_t rank) {
    const std::size_t index = order[rank];
    json.field("index", index).field("relevance_score", results[index].score);
    if (!body["return_documents"].flag()) return;
    json.field("document", [&](JsonWriter& document) { document.field("text", document_text(documents[index])); });
  };
  return json_response([&](JsonWriter& json) {
    json.field("id", call.id).field("model", call.model().name).field("results", wire::objects(kept, entry));
    write_input_usage(json, call.usage());
  });
}

}  // namespace

Route rerank_route(std::string_view path) {
  const Parameters own{
      kModel,
      kTruncate,
      {"query", "string", "What each document is scored against."},
      {"documents", "array", "Texts, or objects with a `text`."},
      {"top_n", "integer", "Give only this many of the best."},
      {"return_documents", "boolean", "Give each result its document."},
      {"logit", "boolean", "Leave out the model's activation, which is often a sigmoid."},
      {.name = "rank_fields", .types = "array", .only = R"(["text"])"},
  };
  return {path, "Order documents by how well they match a query, as Cohere and Jina", answer_rerank,
          own + instruction_parameters()};
}

}  // namespace simak::server
