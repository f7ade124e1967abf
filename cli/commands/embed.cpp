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
  add_common(arguments, settings);
  arguments.parse();

  Batch batch(settings, {.writes_npy = true});
  Engine engine = open_engine(settings);
  return batch.run([&](const Record& record) {
    return make_job(engine.embed({.text = record.input(), .truncate = settings.truncate}), write);
  });
}

}  // namespace simak::cli
