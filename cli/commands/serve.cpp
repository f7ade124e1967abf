#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "commands.h"
#include "interrupt.h"
#include "server/server.h"
#include "settings.h"
#include "terminal.h"

namespace simak::cli {
namespace {

void add_access(Arguments& arguments, server::Access& access, bool& keyless) {
  arguments.texts("--api-key", "KEY", access.keys,
                  "A key that clients must send; may be given many times (default: SIMAK_API_KEY, split at commas)");
  arguments.flag("--no-api-key", keyless, "Listen beyond loopback with no key, so that anyone there may use it");
  arguments.texts("--allow-host", "NAME", access.hosts, "A name by which clients or a proxy reach the server");
  arguments.texts("--allow-origin", "URL", access.origins, "Let the pages of this origin call the server");
}

void add_limits(Arguments& arguments, server::Settings& settings) {
  arguments.group("LIMITS");
  arguments.number<std::size_t>("--max-queue", settings.max_queue, {1},
                                "With this many inputs running or waiting, answer 429 (default: 4096)");
  arguments.option(
      "--max-body", "SIZE", [&settings](const std::string& text) { settings.max_body = parse_size(text); },
      "The largest request (default: 8M)");
  arguments.number<int>("--max-connections", settings.http.max_connections, {1}, "Default: 2048");
  arguments.number<int>("--client-timeout", settings.http.client_seconds, {1, 86400},
                        "Seconds that a client may take to send a request, or to read an answer (default: 30)");
  arguments.number<int>("--shutdown-timeout", settings.http.shutdown_seconds, {0, 86400},
                        "Seconds that running requests get after SIGTERM (default: 25)");
}

void settle_keys(server::Settings& settings, bool keyless) {
  std::vector<std::string>& keys = settings.access.keys;
  if (const char* variable = std::getenv("SIMAK_API_KEY"); variable != nullptr && keys.empty()) {
    std::istringstream rest(variable);
    for (std::string key; std::getline(rest, key, ',');) keys.push_back(key);
  }
  for (const std::string& key : keys) {
    if (key.empty() || std::ranges::any_of(key, [](char c) { return c <= ' ' || c > '~'; })) {
      throw UsageError("an API key must be printable ASCII with no spaces, and not empty");
    }
  }
  if (keyless && !keys.empty()) throw UsageError("--no-api-key cannot go with --api-key or SIMAK_API_KEY");
  if (keys.empty() && !keyless && !server::is_loopback(settings.http.host)) {
    throw UsageError(
        fmt::format("other machines can reach {:?}, so give --api-key, set SIMAK_API_KEY, or choose "
                    "--no-api-key",
                    settings.http.host));
  }
}

/// Takes the NAME off each NAME=MODEL. Any other model is called what it was typed as.
std::vector<std::string> take_names(std::vector<std::string>& models) {
  if (models.empty()) throw UsageError("MODEL is required");
  std::vector<std::string> names;
  for (std::string& model : models) {
    std::error_code missing;
    const std::size_t equals = std::filesystem::exists(model, missing) ? std::string::npos : model.find('=');
    const std::string name = model.substr(0, equals);
    if (name.empty()) throw UsageError("a model's name cannot be empty");
    if (std::ranges::contains(names, name)) throw UsageError(fmt::format("two models are called {:?}", name));
    names.push_back(name);
    if (equals != std::string::npos) model.erase(0, equals + 1);
  }
  return names;
}

}  // namespace

int run_serve(Arguments& arguments) {
  Settings common;
  server::Settings settings;
  std::vector<std::string> models;
  bool keyless = false;
  arguments.positionals("MODEL", models, "Folders or Hugging Face ids. NAME=MODEL gives one another name");
  arguments.group("SERVER");
  arguments.option(
      "--host", "ADDRESS", [&](const std::string& text) { settings.http.host = text; },
      "Where to listen (default: 127.0.0.1)");
  arguments.number<int>("--port", settings.http.port, {0, 65535}, "0 picks a free one (default: 8000)");
  add_access(arguments, settings.access, keyless);
  arguments.flag("--truncate", settings.truncate, "Cut every input that is too long, instead of refusing it");
  arguments.flag("--embed-token-ids", settings.embed_token_ids,
                 "Let /v1/embeddings take token ids, which must be from the model's own tokenizer");
  add_limits(arguments, settings);
  add_engine(arguments, common);
  arguments.flag("--no-prefix-reuse", common.engine.reuse_prefixes, "Compute prefixes again that requests share",
                 false);
  arguments.parse();
  const std::vector<std::string> names = take_names(models);
  settle_keys(settings, keyless);

  server::Server server(settings);
  common.engine.on_download = download_progress();
  std::vector<Engine> engines = Engine::open_together(models, common.engine);
  hold_interrupts();
  fmt::print("Listening on {}\n", server.url());
  std::fflush(stdout);
  server.run(names, std::move(engines), interrupt_is_held);
  return 0;
}

}  // namespace simak::cli
