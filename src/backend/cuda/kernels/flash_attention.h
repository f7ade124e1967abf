#pragma once

// FlashAttention on the tensor cores of any GPU since Ampere, over pages of bfloat16. Scores never leave the registers.

#include "backend/cuda/kernels/online_softmax.h"

namespace simak::cuda {
namespace {

/// One piece on one KV head, for heads of up to `kDim` values. While one tile of keys is multiplied, the next is copied
/// to shared memory.
template <int kDim, int kTiles>
struct Flash {
  using Softmax = OnlineSoftmax<kDim, kTiles>;
  using Scores = typename Softmax::Scores;
  static constexpr int kQueries = kWarps * kTiles * 16;
  static constexpr int kKeys = Softmax::kKeys;
  static constexpr int kSteps = kDim / 16;

  struct Shared {
    KvTile<kDim> stages[2];
    Fragment queries[kSteps][kTiles][kThreads];
  };

  SIMAK_DEVICE static void run(const AttentionArgs& a, const Piece& piece, int kv_head) {
    auto& shared = *reinterpret_cast<Shared*>(shared_memory());
    const int start = piece.lo / kKeys * kKeys;
    const int first_query = warp_index() * kTiles * 16;
    const bool has_queries = first_query < piece.queries;
    Softmax softmax(a, piece, kv_head, first_query);
    shared.stages[0].template fetch<kThreads>(a, piece, kv_head, start, thread_index());
    if (has_queries) {
      Fragment own[kSteps * kTiles];  // All are read before any is written, so that the reads overlap.
      SIMAK_UNROLL
      for (int i = 0; i < kSteps * kTiles; ++i) own[i] = softmax.queries(i % kTiles, i / kTiles);
      SIMAK_UNROLL
      for (int i = 0; i < kSteps * kTiles; ++i) shared.queries[i / kTiles][i % kTiles][thread_index()] = own[i];
    }
    Quad earlier[kTiles * kDim / 8];
    softmax.begin_block();

    // A piece with no keys still goes through one tile, which leaves zeros.
    for (int key = start, stage = 0; key == start || key < piece.hi; key += kKeys, stage ^= 1) {
      finish_copies();
      sync_block();
      const bool is_last = key + kKeys >= piece.hi;
      if (!is_last) shared.stages[stage ^ 1].template fetch<kThreads>(a, piece, kv_head, key + kKeys, thread_index());
      if (!has_queries) continue;

      Scores scores = {};
      multiply_keys(shared, shared.stages[stage].keys, scores);
      softmax.weigh(key, scores);
      multiply_values(scores, shared.stages[stage].values, softmax);
      if (!is_last && (key + kKeys) % kBlockKeys != 0) continue;
      softmax.template end_block<1>(in_memory(earlier), key / kBlockKeys == start / kBlockKeys, is_last);
      is_last ? softmax.store(piece.partial, kv_head) : softmax.begin_block();
    }
  }

  SIMAK_DEVICE static void multiply_keys(const Shared& shared, Tile<kDim>& k, Scores& scores) {
    const int lane = lane_index();
    SIMAK_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      Fragment q[kTiles];
      SIMAK_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) q[tile] = shared.queries[step][tile][thread_index()];
      SIMAK_UNROLL
      for (int n = 0; n < kKeys / 8; n += 2) {
        std::uint32_t keys[4];
        load_matrices(keys, k.at(8 * n, 2 * step, lane / 16 * 8 + lane % 8, lane / 8 % 2));
        SIMAK_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          multiply(scores[tile][n], q[tile].pairs, keys[0], keys[1]);
          multiply(scores[tile][n + 1], q[tile].pairs, keys[2], keys[3]);
        }
      }
    }
  }

  SIMAK_DEVICE static void multiply_values(const Scores& weights, Tile<kDim>& v, Softmax& softmax) {
    const int lane = lane_index();
    SIMAK_UNROLL
    for (int step = 0; step < kKeys / 16; ++step) {
      Fragment p[kTiles];
      SIMAK_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) p[tile] = Softmax::weights(weights, tile, step);
      SIMAK_UNROLL
      for (int chunk = 0; chunk < kDim / 8; chunk += 2) {
        std::uint32_t values[4];
        load_transposed(values, v.at(16 * step, chunk, lane % 16, lane / 16));
        SIMAK_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          multiply(softmax.sums[tile][chunk], p[tile].pairs, values[0], values[1]);
          multiply(softmax.sums[tile][chunk + 1], p[tile].pairs, values[2], values[3]);
        }
      }
    }
  }
};

template <int kDim, int kTiles>
SIMAK_KERNEL(kThreads)
flash_attention_kernel(AttentionArgs a) {
  take_turn();
  const Piece piece = a.pieces[grid_row() / a.spec.heads.kv];
  if (piece.queries > 0) Flash<kDim, kTiles>::run(a, piece, grid_row() % a.spec.heads.kv);
}

template <int kDim, int kTiles>
AttentionKernel flash_attention() {
  using Work = Flash<kDim, kTiles>;
  static_assert(sizeof(typename Work::Shared) <= 99 << 10, "the most that every GPU since Ampere gives a block");
  return {{entry_of<flash_attention_kernel<kDim, kTiles>>(), sizeof(typename Work::Shared)}, kDim, Work::kQueries};
}

}  // namespace
}  // namespace simak::cuda
