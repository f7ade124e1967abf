#pragma once

// FlashAttention for long prompts on Hopper, whose tensor cores reach their full rate only through `wgmma`.

#include "backend/cuda/kernels/online_softmax.h"

namespace simak::cuda {
namespace {

constexpr int kGroups = 3;

/// A block stays on its multiprocessor and works through a list of assignments. Each of `kGroups` groups of four warps
/// has 64 queries, so the tensor cores can work for one while another takes its softmax. One more group only copies
/// tiles, each of its warps to a stage of its own.
template <int kDim>
class Hopper {
 public:
  using Softmax = OnlineSoftmax<kDim, 1>;
  static constexpr int kQueries = 64 * kGroups;
  static constexpr int kKeys = Softmax::kKeys;

  struct Shared {
    KvTile<kDim> stages[kWarps];
    Quad earlier[kDim / 8][kGroups * kThreads];
    Barrier filled[kWarps];
    Barrier emptied[kWarps];
  };

  SIMAK_DEVICE explicit Hopper(const AttentionArgs& args)
      : a_(args), shared_(*reinterpret_cast<Shared*>(shared_memory())) {}

  SIMAK_DEVICE void run() {
    if (const int stage = thread_index(); stage < kWarps) {
      shared_.filled[stage].expect(kWarp);
      shared_.emptied[stage].expect(kGroups * kWarps);
    }
    sync_block();
    if (const int group = same_in_warp(thread_index() / kThreads); group == kGroups) {
      give_up_registers<32>();
      for_assignments([&](const Piece& piece, int kv_head) { copy(piece, kv_head); });
    } else {
      claim_registers<160>();
      for_assignments([&](const Piece& piece, int kv_head) { attend(piece, kv_head, 64 * group); });
    }
  }

 private:
  template <class Work>
  SIMAK_DEVICE void for_assignments(Work work) {
    for (const Assignment* next = a_.assignments + grid_row(); next->piece.queries > 0; next += grid_rows()) {
      const Assignment own = *next;
      work(own.piece, own.kv_head);
    }
  }

  /// A piece with no keys still has one tile, which leaves zeros.
  SIMAK_DEVICE static int first_tile(const Piece& piece) { return piece.lo / kKeys; }
  SIMAK_DEVICE static int end_tile(const Piece& piece) {
    return Max()(ceil_div(piece.hi, kKeys), first_tile(piece) + 1);
  }

  [[nodiscard]] SIMAK_DEVICE unsigned stage() const { return tiles_ % kWarps; }
  [[nodiscard]] SIMAK_DEVICE unsigned round() const { return tiles_ / kWarps; }

  SIMAK_DEVICE void copy(const Piece& piece, int kv_head) {
    for (int tile = first_tile(piece); tile < end_tile(piece); ++tile, ++tiles_) {
      if (stage() != static_cast<unsigned>(warp_index() % kWarps)) continue;
      shared_.emptied[stage()].await(round() - 1);
      shared_.stages[stage()].template fetch<kWarp>(a_, piece, kv_head, tile * kKeys, lane_index());
      finish_copies();
      show_to_tensor_cores();
      shared_.filled[stage()].arrive();
    }
  }

  SIMAK_DEVICE KvTile<kDim>& next_tile() {
    shared_.filled[stage()].await(round());
    return shared_.stages[stage()];
  }

  SIMAK_DEVICE void release_tile() {
    sync_warp();
    if (lane_index() == 0) shared_.emptied[stage()].arrive();
    ++tiles_;
  }

  SIMAK_DEVICE void skip(int tiles) {
    for (; tiles > 0; --tiles) {
      next_tile();
      release_tile();
    }
  }

  /// The piece, with only the keys that the 64 queries from `first_query` on see.
  [[nodiscard]] SIMAK_DEVICE Piece narrowed(Piece piece, int first_query) const {
    int lo = piece.hi;
    int hi = piece.lo;
    SIMAK_UNROLL
    for (int i = 0; i < 64; i += kWarp) {
      const int index = piece.first_query + Min()(first_query + i + lane_index(), piece.queries - 1);
      const Sight sight = a_.sights[query_of(a_.spec.heads, piece.first_row, index, 0).row];
      lo = Min()(lo, sight.lo < sight.hi ? sight.lo : lo);
      hi = Max()(hi, sight.lo < sight.hi ? sight.hi : hi);
    }
    piece.hi = same_in_warp(reduce_lanes(hi, Max()));
    piece.lo = same_in_warp(Min()(reduce_lanes(lo, Min()), piece.hi));
    return piece;
  }

  SIMAK_DEVICE void attend(const Piece& piece, int kv_head, int first_query) {
    if (first_query >= piece.queries) return skip(end_tile(piece) - first_tile(piece));
    Softmax softmax(a_, piece, kv_head, warp_index() * 16);
    Fragment q[kDim / 16];
    SIMAK_UNROLL
    for (int step = 0; step < kDim / 16; ++step) q[step] = softmax.queries(0, step);
    const Piece own = narrowed(piece, first_query);
    const int end = end_tile(own);

    skip(first_tile(own) - first_tile(piece));
    bool is_first = true;
    for (int tile = first_tile(own); tile < end; is_first = false) {
      softmax.begin_block();
      const int block_end = Min()(end, round_up(tile + 1, kBlockKeys / kKeys));
      for (; tile < block_end; ++tile) take_tile(softmax, q, tile * kKeys);
      softmax.template end_block<kGroups * kThreads>(&shared_.earlier[0][thread_index()], is_first, tile == end);
    }
    softmax.store(-1, kv_head);
    skip(end_tile(piece) - end);
  }

  SIMAK_DEVICE void take_tile(Softmax& softmax, Fragment (&q)[kDim / 16], int first_key) {
    KvTile<kDim>& tile = next_tile();
    typename Softmax::Scores scores;
    const TileAddress keys = address_of(tile.keys.pairs);
    begin_products();
    SIMAK_UNROLL
    for (int step = 0; step < kDim / 16; ++step) {
      start_product<false>(scores[0], q[step].pairs, keys + offset_of(0, 2 * step), step > 0);
    }
    finish_products(scores[0]);

    softmax.weigh(first_key, scores);
    Fragment p[kKeys / 16];
    SIMAK_UNROLL
    for (int step = 0; step < kKeys / 16; ++step) p[step] = Softmax::weights(scores, 0, step);
    SIMAK_UNROLL
    for (Fragment& each : p) settle(each.pairs);

    const TileAddress values = address_of(tile.values.pairs);
    begin_products();
    SIMAK_UNROLL
    for (int step = 0; step < kKeys / 16; ++step) {
      SIMAK_UNROLL
      for (int chunk = 0; chunk < kDim / 8; chunk += 8) {
        start_product<true>(softmax.sums[0] + chunk, p[step].pairs, values + offset_of(16 * step, chunk), true);
      }
    }
    finish_products(softmax.sums[0]);
    release_tile();
  }

  /// In chunks, of a row that is a multiple of 8.
  SIMAK_DEVICE static constexpr int offset_of(int row, int chunk) { return (chunk / 8 * kKeys + row) * 8 + chunk % 8; }

  const AttentionArgs& a_;
  Shared& shared_;
  unsigned tiles_ = 0;  ///< Over all assignments so far.
};

template <int kDim>
SIMAK_KERNEL((kGroups + 1) * kThreads)
hopper_attention_kernel(AttentionArgs a) {
  take_turn();
  if constexpr (kIsHopper) Hopper<kDim>(a).run();
}

template <int kDim>
AttentionKernel hopper_attention() {
  using Work = Hopper<kDim>;
  static_assert(sizeof(typename Work::Shared) <= 227 << 10, "the most that Hopper gives a block");
  return {{entry_of<hopper_attention_kernel<kDim>>(), sizeof(typename Work::Shared)},
          kDim,
          Work::kQueries,
          (kGroups + 1) * kThreads};
}

}  // namespace
}  // namespace simak::cuda
