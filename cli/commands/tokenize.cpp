#include "batch.h"
#include "commands.h"

namespace simak::cli {

int run_tokenize(Arguments& arguments) {
  Settings settings;
  add_model(arguments, settings);
  add_inputs(arguments, settings);
  add_output(arguments, settings);
  arguments.number<int>("--threads", settings.engine.threads, {1}, "An upper limit; tokenizing uses one thread");
  arguments.parse();

  Batch batch(settings);
  const Tokenizer tokenizer(settings.model, download_progress());
  return batch.run([&](const Record& record) {
    return Job{.write = [result = tokenizer.tokenize(record.text())](Reply& reply) {
      reply.numbers(result.token_ids);
      reply.fields(result);
    }};
  });
}

}  // namespace simak::cli
