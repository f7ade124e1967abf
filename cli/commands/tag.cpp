#include "batch.h"
#include "commands.h"
#include "wire/names.h"

namespace simak::cli {
namespace {

void write(const Tagging& result, Reply& reply) {
  for (const Entity& entity : result.entities) reply.item(entity.label + ": " + entity.span.text, entity.score);
  reply.fields(result);
}

}  // namespace

int run_tag(Arguments& arguments) {
  Settings settings;
  TagRequest request;
  add_common(arguments, settings);
  arguments.group("TAGGING (a window slides over a long text, so none is truncated)");
  arguments.choice<Aggregation>(
      "--aggregation", request.aggregation, wire::kAggregations,
      "How tokens become entities (default: simple); first, average and max keep words whole");
  arguments.number<int>("--overlap", request.overlap, {0},
                        "Tokens that one window shares with the next (default: 128)");
  arguments.parse();

  Batch batch(settings);
  Engine engine = open_engine(settings, "tag");
  return batch.run([&](const Record& record) {
    request.text = record.text();
    return make_job(engine.tag(request), write);
  });
}

}  // namespace simak::cli
