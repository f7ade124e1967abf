#pragma once

#include <span>

#include "engine/progress.h"
#include "nn/model.h"

namespace simak {

/// Takes a pass's hidden states through the model's heads, and tells each chunk's search what it asked for.
/// A failure that concerns one job goes into its `error`.
void deliver(const Model& model, Backend& ops, std::span<const Chunk> chunks, Tensor hidden);

}  // namespace simak
