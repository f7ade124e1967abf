#pragma once

#include <span>
#include <vector>

#include "engine/progress.h"
#include "nn/model_info.h"

namespace simak {

/// Deals a step's jobs out over `count` lanes, or over none if it is better that all threads share each op.
///
/// A lane takes its jobs through the whole model with no wait for other threads, and with its activations in one core's
/// cache. But every lane reads all of the weights, and the step lasts as long as its slowest lane.
std::vector<std::vector<Chunk>> deal_into_lanes(std::span<const Chunk> work, const ModelInfo& model, int count);

}  // namespace simak
