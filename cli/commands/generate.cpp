#include "batch.h"
#include "commands.h"
#include "generation.h"

namespace simak::cli {
namespace {

Job stream_job(Stream stream, Batch& batch) {
  const auto shared = std::make_shared<Stream>(std::move(stream));
  return {[shared, &batch](std::chrono::milliseconds timeout) {
            const std::optional<Delta> more = shared->next(timeout);
            if (more) batch.stream(more->text);
            return !more;
          },
          [shared](Reply& reply) { write_details(shared->get(), reply); }};
}

}  // namespace

int run_generate(Arguments& arguments) {
  Settings settings;
  GenerateRequest options;
  add_common(arguments, settings);
  add_generation(arguments, options);
  add_schema(arguments, options);
  add_languages(arguments, options.languages);
  arguments.parse();
  options.truncate = settings.truncate;

  Batch batch(settings, {.standard_input = Stdin::document, .plain_is_json = options.schema.has_value()});
  Engine engine = open_engine(settings, "generate");
  return batch.run([&](const Record& record) {
    Stream stream = engine.generate(record.generation(options));
    return batch.streams() ? stream_job(std::move(stream), batch) : make_job(std::move(stream), write_whole);
  });
}

}  // namespace simak::cli
