#pragma once

#include "backend/cpu/isa/formats.h"

namespace simak::cpu {
namespace {

/// factor * v . tanh(q + k), for the first `keys` of a float32 panel. Whole vectors of scores are written.
HWY_NOINLINE void additive_scores(const float* v, const float* q, Column<Float32> panel, int keys, float factor,
                                  float* scores) {
  for (int key = 0; key < keys; key += kLanes) {
    const auto* k = reinterpret_cast<const float*>(panel.first) + key;
    Floats sum = zeros();
    for (int i = 0; i < panel.depth; ++i) {
      sum = hn::MulAdd(splat(v[i]), tanh_of(splat(q[i]) + load(k + i * Float32::kPanel)), sum);
    }
    store(sum * splat(factor), scores + key);
  }
}

}  // namespace
}  // namespace simak::cpu
