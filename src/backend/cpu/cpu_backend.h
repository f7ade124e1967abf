#pragma once

#include <memory>

#include "backend/cpu/kernels.h"
#include "ops/backend.h"

namespace simak::cpu {

std::unique_ptr<Backend> make_backend(const Kernels& kernels, Precision precision, int threads);

}  // namespace simak::cpu
