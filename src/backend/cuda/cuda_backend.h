#pragma once

#include <memory>

#include "ops/backend.h"
#include "simak/request.h"

namespace simak::cuda {

/// The first GPU that CUDA shows. Throws if there is none, or if this build has no CUDA backend.
std::unique_ptr<Backend> make_backend(const Options& options);

}  // namespace simak::cuda
