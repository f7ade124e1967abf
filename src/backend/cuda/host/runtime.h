#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "base/fail.h"

namespace simak::cuda {

/// `action` completes "failed to".
inline void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or a library would take this error for one of its own.
  if (status == cudaErrorMemoryAllocation) {
    fail(ErrorCode::overloaded,
         "the GPU has too little free memory to {}; use a smaller model, --kv-memory or --step-tokens, or --device cpu",
         action);
  }
  fail(ErrorCode::device_failure, "CUDA failed to {}: {}", action, cudaGetErrorString(status));
}

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

/// Owns one of CUDA's handles.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace simak::cuda
