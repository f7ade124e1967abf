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
  if (out.y.data != nullptr) row_of(out.y, row)[column] = value;
  if (out.rounded != nullptr) out.rounded[std::ptrdiff_t{row} * out.y.columns + column] = narrow(value);
}

/// Values that one instruction can move, if they are aligned.
template <int kCount>
struct alignas(4 * kCount) Floats {
  float values[kCount];

  SIMAK_DEVICE float& operator[](int i) { return values[i]; }
  SIMAK_DEVICE float operator[](int i) const { return values[i]; }
};
using Pair = Floats<2>;
using Quad = Floats<4>;

template <class Item>
SIMAK_DEVICE bool is_aligned(const void* at) {
  return reinterpret_cast<std::uintptr_t>(at) % sizeof(Item) == 0;
}

template <class Work>
SIMAK_DEVICE void for_four(Work work) {
  SIMAK_UNROLL
  for (int j = 0; j < 4; ++j) work(j);
}

SIMAK_DEVICE Quad operator+(Quad a, Quad b) { return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]}; }

/// Zeros past the `left` values that there are.
SIMAK_DEVICE Quad quad_at(const float* x, int left) {
  if (left >= 4 && is_aligned<Quad>(x)) return *reinterpret_cast<const Quad*>(x);
  Quad quad{};
  for_four([&](int j) { quad[j] = j < left ? x[j] : 0; });
  return quad;
}

/// Zeros past the row's end, and for a tensor that is absent.
SIMAK_DEVICE Quad quad_of(const Tensor& x, int row, int column) {
  return x.data == nullptr ? Quad{} : quad_at(row_of(x, row) + column, x.columns - column);
}

SIMAK_DEVICE void store_rounded(Quad quad, Bfloat16* to) {
  *reinterpret_cast<std::uint64_t*>(to) = pack_pair(quad[0], quad[1]) | std::uint64_t{pack_pair(quad[2], quad[3])}
                                                                            << 32;
}

/// `column` is a multiple of 4.
SIMAK_DEVICE void put(const Output& out, int row, int column, Quad quad) {
  if (out.rounded != nullptr) store_rounded(quad, out.rounded + std::ptrdiff_t{row} * out.y.columns + column);
  if (out.y.data == nullptr) return;
  float* to = row_of(out.y, row) + column;
  const int left = out.y.columns - column;
  if (left >= 4 && is_aligned<Quad>(to)) {
    *reinterpret_cast<Quad*>(to) = quad;
  } else {
    for_four([&](int j) {
      if (j < left) to[j] = quad[j];
    });
  }
}

/// Shares [0, count) among the threads of a row of the grid.
template <class Index, class Work>
SIMAK_DEVICE void for_columns(Index count, Work work) {
  for (Index i = grid_column() * kThreads + thread_index(); i < count; i += grid_columns() * kThreads) work(i);
}

/// Calls `visit(i, load(i))` for every `step`th i from `first` on. It loads several at a time, so that their waits
/// overlap.
template <class Load, class Visit>
SIMAK_DEVICE void for_loaded(int first, int end, int step, Load load, Visit visit) {
  constexpr int kAtOnce = 8;
  for (int i = first; i < end; i += kAtOnce * step) {
    float values[kAtOnce];
    SIMAK_UNROLL
    for (int j = 0; j < kAtOnce; ++j) values[j] = i + j * step < end ? load(i + j * step) : 0;
    SIMAK_UNROLL
    for (int j = 0; j < kAtOnce; ++j) {
      if (i + j * step < end) visit(i + j * step, values[j]);
    }
  }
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
  if (block_threads() == kMostThreads) return reduce_lanes(of_warps[lane_index()], combine);
  value = of_warps[0];
  for (int warp = 1; warp < block_threads() / kWarp; ++warp) value = combine(value, of_warps[warp]);
  return value;
}

}  // namespace
}  // namespace simak::cuda
