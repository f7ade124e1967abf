#pragma once

// The Walsh-Hadamard transform. It spreads an outlier over its neighbours and leaves dot products as they were, so
// that both operands of a product are close to Gaussian by the time they are rounded.

#include <array>

#include "backend/cpu/isa/vectors.h"

namespace simak::cpu {
namespace {

/// A depth is padded to whole units, and is rotated in spans of 256, then 128 and 64.
constexpr int kUnit = 64;
constexpr int kSpan = 256;
constexpr int kUnitVectors = kUnit / kLanes;

/// The size of the span that value `at` is in. Rotating twice multiplies by it.
constexpr int span_at(int at, int padded_depth) {
  const int rest = padded_depth - at / kSpan * kSpan;
  return rest >= kSpan ? kSpan : rest >= 2 * kUnit && at % kSpan < 2 * kUnit ? 2 * kUnit : kUnit;
}

/// Lane i gets lane i ^ kDistance.
template <int kDistance, class Vector>
HWY_INLINE Vector exchanged(Vector v) {
  const hn::DFromV<Vector> tag;
  if constexpr (kDistance == 1) {
    return hn::Reverse2(tag, v);
  } else if constexpr (kDistance == 2) {
    return hn::Per4LaneBlockShuffle<1, 0, 3, 2>(v);
  } else if constexpr (2 * kDistance == kLanes) {
    return hn::ConcatLowerUpper(tag, v, v);
  } else {
    return hn::SwapAdjacentBlocks(v);
  }
}

template <int kDistance = 1>
HWY_INLINE Floats rotate_lanes(Floats v) {
  if constexpr (kDistance < kLanes) {
    alignas(64) static constexpr auto kSigns = [] {
      std::array<float, kLanes> signs{};
      for (int i = 0; i < kLanes; ++i) signs[i] = (i & kDistance) != 0 ? -1 : 1;
      return signs;
    }();
    return rotate_lanes<2 * kDistance>(hn::MulAdd(v, load(kSigns.data()), exchanged<kDistance>(v)));
  }
  return v;
}

/// Rotates kCount vectors, which are `stride` apart, lane by lane.
template <int kCount, class Source>
HWY_INLINE void rotate_vectors(float* to, int stride, Source source) {
  Floats v[kCount];
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) v[i] = source(i * stride);
#pragma GCC unroll 4
  for (int distance = 1; distance < kCount; distance *= 2) {
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) {
      if ((i & distance) != 0) continue;
      const Floats sum = v[i] + v[i + distance];
      v[i + distance] = v[i] - v[i + distance];
      v[i] = sum;
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) store(v[i], to + i * stride);
}

/// Rotates `count` values, of which `source(index, lanes)` gives a vector, and the zeros that pad them.
template <class Source>
HWY_INLINE void rotate_spans(int count, float* to, Source source) {
  int at = 0;
  for (; at + kUnit <= count; at += kUnit) {
    rotate_vectors<kUnitVectors>(to + at, kLanes, [&](int i) { return rotate_lanes(source(at + i, AllLanes{})); });
  }
  if (at < count) {
    for (int i = at; i < at + kUnit; i += kLanes) {
      store(i < count ? source(i, FirstLanes{static_cast<std::size_t>(count - i)}) : zeros(), to + i);
    }
    rotate_vectors<kUnitVectors>(to + at, kLanes, [&](int i) { return rotate_lanes(load(to + at + i)); });
  }
  for (at = 0; at < count; at += kSpan) {
    const int span = span_at(at, round_up(count, kUnit));
    for (float* lane = to + at; lane < to + at + kUnit; lane += kLanes) {
      const auto in_place = [&](int i) { return load(lane + i); };
      if (span == kSpan) rotate_vectors<4>(lane, kUnit, in_place);
      if (span == kSpan / 2) rotate_vectors<2>(lane, kUnit, in_place);
    }
  }
}

}  // namespace
}  // namespace simak::cpu
