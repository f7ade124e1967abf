#pragma once

#include <span>

#include "engine/kv_cache.h"
#include "nn/model.h"

namespace simak {

/// Takes chunks whose pages are ready through the model and its heads, and tells each search what it asked for.
/// A failure that concerns one job goes into its `error`. No other job changes, so lanes may call it side by side.
void compute(const Model& model, Backend& ops, const KvCache& cache, std::span<const Chunk> work);

}  // namespace simak
