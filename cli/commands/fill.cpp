#include "batch.h"
#include "commands.h"

namespace simak::cli {
namespace {

void write(const Filling& result, Reply& reply) {
  for (const std::vector<Filler>& mask : result.masks) {
    if (&mask != result.masks.data()) reply.text("\t|");
    for (const Filler& filler : mask) reply.item(filler.text, filler.score);
  }
  reply.fields(result);
}

}  // namespace

int run_fill(Arguments& arguments) {
  Settings settings;
  FillRequest request;
  add_common(arguments, settings);
  arguments.group("FILLING");
  arguments.number<int>("--top-k", request.top_k, {1}, "Candidates for each mask (default: 5)");
  arguments.parse();
  request.truncate = settings.truncate;

  Batch batch(settings);
  Engine engine = open_engine(settings, "fill");
  return batch.run([&](const Record& record) {
    request.text = record.text();
    return make_job(engine.fill(request), write);
  });
}

}  // namespace simak::cli
