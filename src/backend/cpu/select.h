#pragma once

#include <span>

#include "backend/cpu/kernels.h"
#include "ops/selection.h"

namespace simak::cpu {

/// Applies a selection to one row of logits, which it overwrites.
Selected select(const Kernels& kernels, std::span<float> scores, const Selection& selection);

}  // namespace simak::cpu
