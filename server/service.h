#pragma once

#include <atomic>
#include <ctime>
#include <string>
#include <vector>

#include "server/metrics.h"
#include "server/settings.h"
#include "simak/engine.h"

namespace simak::server {

struct Model {
  std::string name;
  Description description;
  std::vector<Engine> engines;  ///< One for each API key, so that keys share no cached prefixes.
};

/// What all requests share.
struct Service {
  void add_models(const std::vector<std::string>& names, std::vector<Engine> engines);

  Settings settings;
  std::vector<Model> models;
  std::time_t started = std::time(nullptr);
  Metrics metrics;
  std::atomic<std::size_t> inputs = 0;      ///< That are running or waiting.
  std::atomic<std::size_t> body_bytes = 0;  ///< Of the requests that have not ended.
};

}  // namespace simak::server
