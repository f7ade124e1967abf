#pragma once

#include "backend/cuda/host/gpu.h"
#include "ops/backend.h"

namespace simak::cuda {

/// The bandwidth of a large copy, which counts the bytes read and those written, and the rate of a large product.
MachineLimits measure_limits(Gpu& gpu, Backend& ops);

}  // namespace simak::cuda
