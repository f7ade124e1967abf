#pragma once

#include "backend/cuda/host/gpu.h"

namespace simak::cuda {

/// The logits stay on the device: only the chosen ids and their scores come back.
std::vector<Selected> select(Gpu& gpu, Tensor logits, std::span<const Selection> selections);

}  // namespace simak::cuda
