#include "batch.h"
#include "commands.h"

namespace simak::cli {
namespace {

void write(const Embedding& embedding, Reply& reply) {
  reply.row(embedding.values);
  reply.field("embedding", embedding.values).usage(embedding.usage);
}

}  // namespace

int run_embed(Arguments& arguments) {
  Settings settings;
  EmbedRequest request;
  add_common(arguments, settings);
  arguments.group("EMBEDDING");
  add_instruction(arguments, request.prompt);
  arguments.number<int>("--dimensions", request.dimensions, {1}, "Keep the first N values, without normalising again");
  arguments.parse();
  check_instruction(request.prompt);
  request.truncate = settings.truncate;

  Batch batch(settings, {.writes_npy = true});
  Engine engine = open_engine(settings, "embed");
  return batch.run([&](const Record& record) {
    request.text = record.input();
    return make_job(engine.embed(request), write);
  });
}

}  // namespace simak::cli
