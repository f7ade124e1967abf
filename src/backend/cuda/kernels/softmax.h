#pragma once

// What the kernels for attention share: scores, and the merging of blocks of keys. Scores are in powers of 2.

#include "backend/cuda/kernels/threads.h"

namespace simak::cuda {
namespace {

constexpr float kLog2E = 1.44269504F;

struct Query {
  int row, head;
};

SIMAK_DEVICE Query query_of(const Heads& heads, int first_row, int query, int kv_head) {
  const int group = heads.query / heads.kv;
  return {first_row + query / group, kv_head * group + query % group};
}

SIMAK_DEVICE float capped(float score, float cap) {
  return cap * (1 - quick_divide(2, quick_exp2(score * (2 * kLog2E / cap)) + 1));  // cap * tanh(score / cap)
}

SIMAK_DEVICE float bias_of(const Tensor& table, int head, int distance) {
  return row_of(table, head)[Min()(Max()(table.columns / 2 + distance, 0), table.columns - 1)];
}

/// What to take from scores before they become weights. With no keys so far, any finite number gives weights of 0.
SIMAK_DEVICE float origin_of(float peak) { return peak == -INFINITY ? 0 : peak; }

/// Some keys' highest score, and the sum of their weights relative to it.
struct Mass {
  float peak = -INFINITY;
  float total = 0;
};

/// How to add the weighted values of further keys to those so far.
struct Blend {
  float kept, added;

  SIMAK_DEVICE float operator()(float so_far, float more) const { return fmaf(so_far, kept, more * added); }
};

/// Absorbing no keys changes no bit.
SIMAK_DEVICE Blend absorb(Mass& so_far, Mass more) {
  const float peak = fmaxf(so_far.peak, more.peak);
  const Blend blend{quick_exp2(so_far.peak - origin_of(peak)), quick_exp2(more.peak - origin_of(peak))};
  so_far = {peak, blend(so_far.total, more.total)};
  return blend;
}

SIMAK_DEVICE float normalizer_of(Mass mass) { return mass.total == 0 ? 0 : 1 / mass.total; }

SIMAK_DEVICE float* partial_of(const AttentionArgs& a, int partial, int kv_head) {
  return a.partials + (std::ptrdiff_t{partial} * a.spec.heads.kv + kv_head) * (a.spec.heads.value_dim + 2);
}

SIMAK_DEVICE void store_mass(const AttentionArgs& a, float* partial, Mass mass) {
  partial[a.spec.heads.value_dim] = mass.peak;
  partial[a.spec.heads.value_dim + 1] = mass.total;
}

/// Ends split-KV attention. A row of the grid takes one query of one KV head.
SIMAK_KERNEL(kThreads) merge_kernel(AttentionArgs a) {
  take_turn();
  const Heads& heads = a.spec.heads;
  const Merge merge = a.merges[grid_row() / heads.kv];
  if (merge.count == 0) return;
  const int kv_head = grid_row() % heads.kv;
  const Query query = query_of(heads, merge.first_row, merge.query, kv_head);
  for_columns(heads.value_dim, [&](int i) {
    Mass mass;
    float sum = 0;
    for (int block = 0; block < merge.count; ++block) {
      const float* partial = partial_of(a, merge.partial + block * merge.step, kv_head);
      sum = absorb(mass, {partial[heads.value_dim], partial[heads.value_dim + 1]})(sum, partial[i]);
    }
    put(a.out, query.row, query.head * heads.value_dim + i, sum * normalizer_of(mass));
  });
}

}  // namespace
}  // namespace simak::cuda
