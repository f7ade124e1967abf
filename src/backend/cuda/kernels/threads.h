#pragma once

// What threads do together, and how they reach a tensor.

#include <cmath>

#include "backend/cuda/kernels/kernels.h"
#include "base/arithmetic.h"

#ifdef __CUDACC__
#include "backend/cuda/kernels/instructions.h"
#else
#include SIMAK_CUDA_INSTRUCTIONS
#endif

namespace simak::cuda {
namespace {

SIMAK_DEVICE int lane_index() { return thread_index() % kWarp; }
SIMAK_DEVICE int warp_index() { return thread_index() / kWarp; }
SIMAK_DEVICE float* row_of(const Tensor& x, int row) { return x.data + row * x.stride; }

SIMAK_DEVICE Bfloat16 narrow(float value) { return static_cast<Bfloat16>(pack_pair(value, 0)); }
SIMAK_DEVICE float widen(Bfloat16 value) { return float_of(std::uint32_t{value} << 16); }

SIMAK_DEVICE float load_value(const void* values, std::ptrdiff_t index, bool is_bfloat16) {
  return is_bfloat16 ? widen(static_cast<const Bfloat16*>(values)[index]) : static_cast<const float*>(values)[index];
}

SIMAK_DEVICE void store_value(float value, void* values, std::ptrdiff_t index, bool is_bfloat16) {
  if (is_bfloat16) {
    static_cast<Bfloat16*>(values)[index] = narrow(value);
  } else {
    static_cast<float*>(values)[index] = value;
  }
}

SIMAK_DEVICE void put(const Output& out, int row, int column, float value) {
  row_of(out.y, row)[column] = value;
  if (out.rounded != nullptr) out.rounded[std::ptrdiff_t{row} * out.y.columns + column] = narrow(value);
}

/// Shares [0, count) among the threads of a row of the grid.
template <class Index, class Work>
SIMAK_DEVICE void for_columns(Index count, Work work) {
  for (Index i = grid_column() * kThreads + thread_index(); i < count; i += grid_columns() * kThreads) work(i);
}

struct Sum {
  template <class Value>
  SIMAK_DEVICE Value operator()(Value a, Value b) const {
    return a + b;
  }
};

/// Of floats, it ignores a NaN.
struct Max {
  SIMAK_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
  template <class Value>
  SIMAK_DEVICE Value operator()(Value a, Value b) const {
    return a > b ? a : b;
  }
};

struct Min {
  template <class Value>
  SIMAK_DEVICE Value operator()(Value a, Value b) const {
    return a < b ? a : b;
  }
};

/// Over each run of `kLanes` lanes. All of them get the result.
template <int kLanes = kWarp, class Value, class Combine>
SIMAK_DEVICE Value reduce_lanes(Value value, Combine combine) {
  SIMAK_UNROLL
  for (int mask = 1; mask < kLanes; mask *= 2) value = combine(value, exchange(value, mask));
  return value;
}

/// Every thread gets the result, and sees what the others wrote before.
template <class Value, class Combine>
SIMAK_DEVICE Value reduce_block(Value value, Combine combine) {
  auto* of_warps = reinterpret_cast<Value*>(shared_memory());
  value = reduce_lanes(value, combine);
  sync_block();
  if (lane_index() == 0) of_warps[warp_index()] = value;
  sync_block();
  value = of_warps[0];
  for (int warp = 1; warp < block_threads() / kWarp; ++warp) value = combine(value, of_warps[warp]);
  return value;
}

}  // namespace
}  // namespace simak::cuda
