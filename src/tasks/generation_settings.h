#pragma once

#include "search/beam.h"
#include "tasks/loaded.h"

namespace simak::tasks {

/// A request's settings over those of the model's generation_config.json, over the defaults of `transformers`.
struct GenerationSettings {
  /// `start` is how many tokens the decoder is given. Throws for a setting that is wrong or that is not supported.
  GenerationSettings(const Loaded& model, const GenerateRequest& request, int start);

  Rules rules;
  BeamOptions beams;
  std::vector<std::string> stops;
  FinishReason at_max_length = FinishReason::length;
};

}  // namespace simak::tasks
