#pragma once

// Attention without the tensor cores, which would round float32. A warp takes a query, and a lane a key of a page.

#include "backend/cuda/kernels/softmax.h"

namespace simak::cuda {
namespace {

constexpr int kLaneValues = 4;
constexpr int kPlainValues = kLaneValues * kWarp;

/// Minus infinity for a key that the query does not see.
SIMAK_DEVICE float score_of(const AttentionArgs& a, Query query, Sight sight, int key) {
  if (key < sight.lo || key >= sight.hi) return -INFINITY;
  const AttentionSpec& spec = a.spec;
  const int dim = spec.heads.dim;
  const float* q = row_of(a.q, query.row) + query.head * dim;
  const std::byte* page =
      a.pages[sight.first_page + key / kPageTokens] + a.format.keys_at(query.head / (spec.heads.query / spec.heads.kv));
  const int token = key % kPageTokens;
  float score = 0;
  if (a.format.is_bfloat16) {
    const auto* k = reinterpret_cast<const Bfloat16*>(page) + token * a.format.key_width;
    for (int i = 0; i < dim; ++i) score = fmaf(widen(narrow(q[i])), widen(k[i]), score);
  } else if (const auto* k = reinterpret_cast<const float*>(page) + token; spec.additive.data == nullptr) {
    for (int i = 0; i < dim; ++i) score = fmaf(q[i], k[i * kPageTokens], score);
  } else {
    const float* v = row_of(spec.additive, query.head);
    for (int i = 0; i < dim; ++i) score = fmaf(v[i], tanhf(q[i] + k[i * kPageTokens]), score);
  }
  score *= spec.scale;
  if (spec.softcap != 0) score = capped(score, spec.softcap);
  if (spec.bias.data != nullptr) score += bias_of(spec.bias, query.head, key - sight.position);
  return score * kLog2E;
}

SIMAK_KERNEL(kThreads) plain_attention_kernel(AttentionArgs a) {
  take_turn();
  const Heads& heads = a.spec.heads;
  const Piece piece = a.pieces[grid_row() / heads.kv];
  if (warp_index() >= piece.queries) return;
  const int kv_head = grid_row() % heads.kv;
  const Query query = query_of(heads, piece.first_row, piece.first_query + warp_index(), kv_head);
  const Sight sight = a.sights[query.row];
  const int lo = Max()(sight.lo, piece.lo);
  const int hi = Min()(sight.hi, piece.hi);
  const int first_value = grid_column() * kPlainValues + lane_index();
  float* weights = reinterpret_cast<float*>(shared_memory()) + warp_index() * kWarp;

  Mass whole;
  Mass block;
  float results[kLaneValues] = {};
  float sums[kLaneValues] = {};
  for (int first = lo / kPageTokens * kPageTokens; lo < hi && first < hi; first += kPageTokens) {
    const float score = score_of(a, query, sight, first + lane_index());
    const float peak = fmaxf(block.peak, reduce_lanes(score, Max()));
    const float kept = quick_exp2(block.peak - origin_of(peak));
    const float weight = quick_exp2(score - origin_of(peak));
    block = {peak, fmaf(block.total, kept, reduce_lanes(weight, Sum()))};
    weights[lane_index()] = weight;
    sync_warp();

    const auto* values =
        reinterpret_cast<const float*>(a.pages[sight.first_page + first / kPageTokens] + a.format.values_at(kv_head));
    SIMAK_UNROLL
    for (float& sum : sums) sum *= kept;
    for (int token = Max()(lo - first, 0); token < kPageTokens && first + token < hi; ++token) {
      SIMAK_UNROLL
      for (int j = 0; j < kLaneValues; ++j) {
        const int i = first_value + j * kWarp;
        if (i < heads.value_dim) sums[j] = fmaf(weights[token], values[token * a.format.value_width + i], sums[j]);
      }
    }
    sync_warp();

    if ((first + kPageTokens) % kBlockKeys != 0 && first + kPageTokens < hi) continue;
    const Blend blend = absorb(whole, block);
    block = {};
    SIMAK_UNROLL
    for (int j = 0; j < kLaneValues; ++j) {
      results[j] = blend(results[j], sums[j]);
      sums[j] = 0;
    }
  }

  float* partial = piece.partial < 0 ? nullptr : partial_of(a, piece.partial + warp_index(), kv_head);
  if (partial != nullptr && first_value == 0) store_mass(a, partial, whole);
  SIMAK_UNROLL
  for (int j = 0; j < kLaneValues; ++j) {
    const int i = first_value + j * kWarp;
    if (i >= heads.value_dim) continue;
    if (partial != nullptr) {
      partial[i] = results[j];
    } else {
      put(a.out, query.row, query.head * heads.value_dim + i, results[j] * normalizer_of(whole));
    }
  }
}

/// One head's weights. A row of the grid takes a row.
SIMAK_KERNEL(kThreads) attention_weights_kernel(AttentionArgs a) {
  take_turn();
  const Query query{grid_row(), a.head};
  const Sight sight = a.sights[query.row];
  Mass own;
  for (int key = sight.lo + thread_index(); key < sight.hi; key += kThreads) {
    absorb(own, {score_of(a, query, sight, key), 1});
  }
  const float origin = origin_of(reduce_block(own.peak, Max()));
  const float normalizer = normalizer_of({origin, reduce_block(own.total * quick_exp2(own.peak - origin), Sum())});
  for (int key = thread_index(); key < a.out.y.columns; key += kThreads) {
    put(a.out, query.row, key, quick_exp2(score_of(a, query, sight, key) - origin) * normalizer);
  }
}

}  // namespace
}  // namespace simak::cuda
