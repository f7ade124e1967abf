#pragma once

// All of FlashAttention but its two products, for the queries of one warp. Both kernels use it, so they give a query
// the same bits.

#include "backend/cuda/kernels/softmax.h"
#include "backend/cuda/kernels/tiles.h"

namespace simak::cuda {
namespace {

/// The left operand of a product: a lane's part of 16 x 16 values in bfloat16.
struct alignas(16) Fragment {
  std::uint32_t pairs[4];
};

/// A warp has `kTiles` tiles of 16 queries, of which a lane has a quarter of two each.
template <int kDim, int kTiles>
class OnlineSoftmax {
 public:
  static constexpr int kKeys = kKeysInTile<kDim>;
  static constexpr int kChunks = kDim / 8;
  using Scores = float[kTiles][kKeys / 8][4];

  /// `first` is the place of this warp's queries in the piece. Spare places repeat the last query.
  SIMAK_DEVICE OnlineSoftmax(const AttentionArgs& args, const Piece& piece, int kv_head, int first) : a_(args) {
    for_queries([&](int tile, int half) {
      const int place = first + 16 * tile + 8 * half + lane_index() / 4;
      const int index = piece.first_query + Min()(place, piece.queries - 1);
      const Query query = query_of(a_.spec.heads, piece.first_row, index, kv_head);
      const Sight sight = a_.sights[query.row];
      states_[tile][half] = {query, sight.lo, sight.hi, place < piece.queries ? place : -1, {}};
      all_lo_ = Max()(all_lo_, sight.lo);
      all_hi_ = Min()(all_hi_, sight.hi);
    });
    all_lo_ = reduce_lanes(all_lo_, Max());
    all_hi_ = reduce_lanes(all_hi_, Min());
  }

  /// Values [16 * step, 16 * step + 16) of a tile's queries.
  [[nodiscard]] SIMAK_DEVICE Fragment queries(int tile, int step) const {
    const int dim = a_.spec.heads.dim;
    Fragment fragment{};
    SIMAK_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Query query = states_[tile][i % 2].query;
      const float* q = row_of(a_.q, query.row) + query.head * dim + first_column();
      const int at = 16 * step + i / 2 * 8;
      const int left = dim - first_column();
      fragment.pairs[i] = pack_pair(at < left ? q[at] : 0, at + 1 < left ? q[at + 1] : 0);
    }
    return fragment;
  }

  SIMAK_DEVICE void begin_block() {
    for_queries([&](int tile, int half) {
      mass_[tile][half] = {};
      for_values(sums[tile], half, [](float& sum, int) { sum = 0; });
    });
  }

  /// The scores of the keys from `first_key` on become their weights.
  SIMAK_DEVICE void weigh(int first_key, Scores& scores) {
    const float factor = adjust(first_key + first_column(), scores);
    if (first_key < all_lo_ || first_key + kKeys > all_hi_) mask(first_key + first_column(), scores);
    follow_peaks(scores, factor);
    for_queries([&](int tile, int half) {
      const float origin = origin_of(mass_[tile][half].peak);
      for_values(scores[tile], half, [&](float& score, int) {
        score = quick_exp2(fmaf(score, factor, -origin));
        mass_[tile][half].total += score;
      });
    });
  }

  /// Those of keys [16 * step, 16 * step + 16). Two products' results lie in the lanes just as an operand must.
  SIMAK_DEVICE static Fragment weights(const Scores& scores, int tile, int step) {
    Fragment fragment{};
    SIMAK_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float (&from)[4] = scores[tile][2 * step + i / 2];
      fragment.pairs[i] = pack_pair(from[i % 2 * 2], from[i % 2 * 2 + 1]);
    }
    return fragment;
  }

  /// Adds the earlier blocks to `sums`. A second set of sums would not fit in the registers, so between blocks they
  /// wait at `earlier`, `kStride` apart.
  template <int kStride>
  SIMAK_DEVICE void end_block(Quad* earlier, bool is_first, bool is_last) {
    Blend blends[kTiles][2];
    for_queries([&](int tile, int half) {
      const Mass mass = mass_[tile][half];
      blends[tile][half] = absorb(states_[tile][half].whole, {mass.peak, reduce_lanes<4>(mass.total, Sum())});
    });
    SIMAK_UNROLL
    for (int i = 0; i < kTiles * kChunks; ++i) {
      float (&own)[4] = sums[i / kChunks][i % kChunks];
      Quad quad = is_first ? Quad{} : earlier[i * kStride];
      for_four([&](int j) { quad[j] = own[j] = blends[i / kChunks][j / 2](quad[j], own[j]); });
      if (!is_last) earlier[i * kStride] = quad;
    }
  }

  /// After the last block. `partial` is the piece's.
  SIMAK_DEVICE void store(int partial, int kv_head) {
    const int width = a_.spec.heads.value_dim;
    for_queries([&](int tile, int half) {
      const State& state = states_[tile][half];
      if (state.place < 0) return;
      Output out = a_.out.from(state.query.row, state.query.head * width);
      float normalizer = normalizer_of(state.whole);
      if (partial >= 0) {
        out = {{partial_of(a_, partial + state.place, kv_head)}};
        normalizer = 1;
        if (lane_index() % 4 == 0) store_mass(a_, out.y.data, state.whole);
      }
      for_values(sums[tile], half, [&](float& sum, int) { sum *= normalizer; });
      store_row(sums[tile], half, out.from(0, first_column()), width - first_column());
    });
  }

  /// Weights times values, over this block of keys.
  float sums[kTiles][kChunks][4];

 private:
  /// Weights are taken relative to a peak that may lag by this power of 2, so the sums seldom need scaling.
  static constexpr float kMostLag = 8;

  struct State {
    Query query;
    int lo, hi;
    int place;   ///< -1: spare.
    Mass whole;  ///< Of the blocks of keys that are done.
  };

  template <class Work>
  SIMAK_DEVICE static void for_queries(Work work) {
    SIMAK_UNROLL
    for (int i = 0; i < 2 * kTiles; ++i) work(i / 2, i % 2);
  }

  SIMAK_DEVICE static int first_column() { return lane_index() % 4 * 2; }

  /// Calls `work(value, offset)` for each of this lane's values in one half of a row of products. Its column is
  /// `first_column()` plus that offset, which is a constant.
  template <int kCount, class Work>
  SIMAK_DEVICE static void for_values(float (&products)[kCount][4], int half, Work work) {
    SIMAK_UNROLL
    for (int i = 0; i < 2 * kCount; ++i) work(products[i / 2][2 * half + i % 2], i / 2 * 8 + i % 2);
  }

  /// Gives the positive factor that the scores still lack.
  SIMAK_DEVICE float adjust(int key, Scores& scores) const {
    const AttentionSpec& spec = a_.spec;
    if (spec.softcap == 0 && spec.bias.data == nullptr && spec.scale > 0) return spec.scale * kLog2E;
    for_queries([&](int tile, int half) {
      for_values(scores[tile], half, [&](float& score, int) { score *= spec.scale; });
      if (spec.softcap != 0) {
        for_values(scores[tile], half, [&](float& score, int) { score = capped(score, spec.softcap); });
      }
      if (spec.bias.data == nullptr) return;
      const Query query = states_[tile][half].query;
      const int distance = key - a_.sights[query.row].position;
      for_values(scores[tile], half,
                 [&](float& score, int i) { score += bias_of(spec.bias, query.head, distance + i); });
    });
    return kLog2E;
  }

  SIMAK_DEVICE void mask(int key, Scores& scores) const {
    sync_warp();  // Keeps this a branch. Otherwise the compiler makes every tile pay for the mask.
    for_queries([&](int tile, int half) {
      const int lo = states_[tile][half].lo - key;
      const int hi = states_[tile][half].hi - key;
      for_values(scores[tile], half, [&](float& score, int i) { score = i < lo || i >= hi ? -INFINITY : score; });
    });
  }

  /// Whether a query's peak moves depends on its own scores alone. If it stays, its sums are multiplied by 1.
  SIMAK_DEVICE void follow_peaks(Scores& scores, float factor) {
    float peaks[kTiles][2];
    bool moves = false;
    for_queries([&](int tile, int half) {
      float peak = -INFINITY;
      for_values(scores[tile], half, [&](float score, int) { peak = fmaxf(peak, score); });
      peaks[tile][half] = peak * factor;
      moves |= peaks[tile][half] > mass_[tile][half].peak + kMostLag;
    });
    if (!in_any_lane(moves)) return;
    for_queries([&](int tile, int half) {
      Mass& mass = mass_[tile][half];
      const float highest = reduce_lanes<4>(peaks[tile][half], Max());
      const float peak = highest > mass.peak + kMostLag ? highest : mass.peak;
      const float kept = quick_exp2(mass.peak - origin_of(peak));
      mass = {peak, mass.total * kept};
      for_values(sums[tile], half, [&](float& sum, int) { sum *= kept; });
    });
  }

  SIMAK_DEVICE static void store_row(float (&values)[kChunks][4], int half, const Output& out, int left) {
    if (left % 2 != 0 || !is_aligned<Pair>(out.y.data)) {
      return for_values(values, half, [&](float value, int i) {
        if (i < left) put(out, 0, i, value);
      });
    }
    SIMAK_UNROLL
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      if (8 * chunk >= left) continue;
      const Pair pair{values[chunk][2 * half], values[chunk][2 * half + 1]};
      reinterpret_cast<Pair*>(out.y.data)[4 * chunk] = pair;
      if (out.rounded != nullptr)
        reinterpret_cast<std::uint32_t*>(out.rounded)[4 * chunk] = pack_pair(pair[0], pair[1]);
    }
  }

  const AttentionArgs& a_;
  State states_[kTiles][2];
  int all_lo_ = 0;  ///< The keys that all of this warp's queries see need no mask.
  int all_hi_ = INT32_MAX;
  Mass mass_[kTiles][2];  ///< Of this block of keys. Each total is of this lane's keys alone.
};

}  // namespace
}  // namespace simak::cuda
