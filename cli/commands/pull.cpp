#include "commands.h"
#include "reply.h"
#include "settings.h"
#include "terminal.h"

namespace simak::cli {

int run_pull(Arguments& arguments) {
  Settings settings;
  add_model(arguments, settings);
  add_output(arguments, settings);
  arguments.parse();

  Output output(settings.io.output);
  const std::string folder = pull(settings.model, download_progress()).string();
  Reply reply(output.buffer(), settings.io.json, nullptr, false);
  reply.field("model", settings.model).field("folder", folder).text(folder);
  reply.close();
  output.commit();
  return 0;
}

}  // namespace simak::cli
