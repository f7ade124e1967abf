#include "commands.h"
#include "reply.h"
#include "settings.h"

namespace simak::cli {

int run_cache(Arguments& arguments) {
  Settings settings;
  bool clear = false;
  arguments.flag("--clear", clear, "Remove every entry, after listing it");
  add_output(arguments, settings);
  arguments.parse();

  Output output(settings.io.output);
  for (const CachedWeights& entry : cached_weights()) {
    Reply reply(output.buffer(), settings.io.json, nullptr, false);
    reply.field("model", entry.model).field("precision", entry.precision).field("adapter", entry.adapter);
    reply.field("bytes", entry.bytes).field("file", entry.file);
    reply.text(fmt::format("{:>8.0f} MB  {:<4}  {}{}{}", static_cast<double>(entry.bytes) / 1e6, entry.precision,
                           entry.model.empty() ? "(damaged)" : entry.model, entry.adapter.empty() ? "" : " + ",
                           entry.adapter));
    reply.close();
  }
  if (clear) clear_cached_weights();
  output.commit();
  return 0;
}

}  // namespace simak::cli
