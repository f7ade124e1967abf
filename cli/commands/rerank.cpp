#include "batch.h"
#include "commands.h"

namespace simak::cli {
namespace {

void write(const Relevance& relevance, Reply& reply) {
  reply.numbers(std::vector{relevance.score});
  reply.field("score", relevance.score).usage(relevance.usage);
}

}  // namespace

int run_rerank(Arguments& arguments) {
  Settings settings;
  RerankRequest request;
  std::optional<std::string> query;
  add_common(arguments, settings);
  arguments.group("RERANKING");
  arguments.text("--query", "TEXT", query, "What each input is scored against");
  arguments.flag("--logit", request.logit, "Leave out the model's activation, which is often a sigmoid");
  add_instruction(arguments, request.prompt);
  arguments.parse();
  check_instruction(request.prompt);
  request.truncate = settings.truncate;

  Batch batch(settings);
  Engine engine = open_engine(settings, "rerank");
  return batch.run([&](const Record& record) {
    request.query = required(record, "query", query);
    request.text = record.text();
    return make_job(engine.rerank(request), write);
  });
}

}  // namespace simak::cli
