#include "batch.h"
#include "commands.h"

namespace simak::cli {

int run_predict(Arguments& arguments) {
  Settings settings;
  add_model(arguments, settings);
  add_inputs(arguments, settings);
  add_output(arguments, settings);
  add_engine(arguments, settings);
  arguments.parse();

  Batch batch(settings, {.writes_npy = true});
  Engine engine = open_engine(settings, "predict");
  return batch.run([&](const Record& record) {
    return make_job(engine.predict({record.series()}), [](const Prediction& result, Reply& reply) {
      reply.row(result.values);
      reply.fields(result);
    });
  });
}

}  // namespace simak::cli
