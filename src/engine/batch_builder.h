#pragma once

#include <span>

#include "engine/progress.h"
#include "nn/model_info.h"
#include "ops/batch.h"

namespace simak {

/// Lays out chunks of one stage, whose pages are reserved, as one pass. A job's chunks must be adjacent.
Batch build_batch(std::span<const Chunk> chunks, const ModelInfo& model, int page_tokens);

}  // namespace simak
