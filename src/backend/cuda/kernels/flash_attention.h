#pragma once

// FlashAttention on the tensor cores, over pages of bfloat16. Scores never leave the registers.

#include "backend/cuda/kernels/softmax.h"

namespace simak::cuda {
namespace {

/// One piece on one KV head, for heads of up to `kDim` values. Each warp has `kTiles` tiles of 16 queries, of which a
/// lane has a quarter of two each. While one tile of keys is multiplied, the next is copied to shared memory.
template <int kDim, int kTiles>
class Flash {
 public:
  static constexpr int kQueries = kWarps * kTiles * 16;
  static constexpr int kKeys = kDim > 128 ? 32 : 64;
  static constexpr int kChunks = kDim / 8;

  /// Rows of 16-byte chunks. Each row has them in another order, so that eight rows' same chunk is in eight banks.
  template <int kRows>
  struct Tile {
    alignas(16) std::uint32_t pairs[kRows * kChunks][4];

    SIMAK_DEVICE std::uint32_t* at(int row, int chunk) { return pairs[row * kChunks + (chunk ^ (row & 7))]; }
    /// The same, counted from a corner whose row is a multiple of 8. Written so, the places of an unrolled loop differ
    /// mostly by constants, and their addresses share a few registers.
    SIMAK_DEVICE std::uint32_t* from_corner(int first_row, int first_chunk, int row, int chunk) {
      return at(row, first_chunk % 8 + chunk) + 4 * (first_row * kChunks + first_chunk / 8 * 8);
    }
  };

  struct QueryState {
    int lo, hi;
    Query query;
    Mass whole;  ///< Of the blocks of keys that are done.
  };

  struct Shared {
    Tile<kQueries> q;
    Tile<kKeys> k[2];
    Tile<kKeys> v[2];
    QueryState queries[kQueries];
  };

  SIMAK_DEVICE Flash(const AttentionArgs& args, const Piece& piece)
      : a_(args),
        piece_(piece),
        shared_(*reinterpret_cast<Shared*>(shared_memory())),
        kv_head_(grid_row() % args.spec.heads.kv),
        pages_(args.pages + args.sights[piece.first_row].first_page) {}

  SIMAK_DEVICE void run() {
    const int start = piece_.lo / kKeys * kKeys;
    fetch(start, 0);
    load_queries();
    sync_block();
    // The keys that all of this warp's queries see need no mask.
    const auto& own = shared_.queries[first_query() + lane_index() % (kTiles * 16)];
    const int all_lo = reduce_lanes(own.lo, Max());
    const int all_hi = reduce_lanes(own.hi, Min());
    clear();

    // A piece with no keys still goes through one tile, which leaves zeros.
    for (int key = start, stage = 0; key == start || key < piece_.hi; key += kKeys, stage ^= 1) {
      finish_copies();
      sync_block();
      const bool is_last = key + kKeys >= piece_.hi;
      if (!is_last) fetch(key + kKeys, stage ^ 1);
      if (first_query() >= piece_.queries) continue;

      Scores scores = {};
      multiply_keys(shared_.k[stage], scores);
      adjust(key, key < all_lo || key + kKeys > all_hi, scores);
      weigh(scores);
      multiply_values(scores, shared_.v[stage]);
      if (is_last || (key + kKeys) % kBlockKeys == 0) end_block(key / kBlockKeys == start / kBlockKeys, is_last);
    }
  }

 private:
  using Scores = float[kTiles][kKeys / 8][4];

  SIMAK_DEVICE static int first_query() { return warp_index() * kTiles * 16; }

  /// Spare places repeat the last query.
  [[nodiscard]] SIMAK_DEVICE Query query_at(int place) const {
    const int query = piece_.first_query + Min()(place, piece_.queries - 1);
    return query_of(a_.spec.heads, piece_.first_row, query, kv_head_);
  }

  /// Calls `work(tile, half, place)` for each query that this lane has a part in.
  template <class Work>
  SIMAK_DEVICE static void for_queries(Work work) {
    SIMAK_UNROLL
    for (int i = 0; i < 2 * kTiles; ++i) work(i / 2, i % 2, first_query() + 8 * i + lane_index() / 4);
  }

  SIMAK_DEVICE static int first_column() { return lane_index() % 4 * 2; }

  /// Calls `work(value, offset)` for each of this lane's values in one half of a row of products. Its column is
  /// `first_column()` plus that offset, which is a constant.
  template <int kCount, class Work>
  SIMAK_DEVICE static void for_values(float (&products)[kCount][4], int half, Work work) {
    SIMAK_UNROLL
    for (int i = 0; i < 2 * kCount; ++i) work(products[i / 2][2 * half + i % 2], i / 2 * 8 + i % 2);
  }

  SIMAK_DEVICE void load_queries() {
    if (const int place = thread_index(); place < kQueries) {
      const Query query = query_at(place);
      const Sight sight = a_.sights[query.row];
      shared_.queries[place] = QueryState{sight.lo, sight.hi, query, {}};
    }
    const int dim = a_.spec.heads.dim;
    const int places = round_up(piece_.queries, kTiles * 16);
    const int chunk = thread_index() % kChunks;
    for (int place = thread_index() / kChunks; place < places; place += kThreads / kChunks) {
      const Query query = query_at(place);
      const float* q = row_of(a_.q, query.row) + query.head * dim;
      SIMAK_UNROLL
      for (int pair = 0; pair < 4; ++pair) {
        const int i = 8 * chunk + 2 * pair;
        shared_.q.at(place, chunk)[pair] = pack_pair(i < dim ? q[i] : 0, i + 1 < dim ? q[i + 1] : 0);
      }
    }
  }

  /// Slots outside the piece's keys may hold anything, and a weight of 0 would not hide a NaN. They become zeros.
  SIMAK_DEVICE void fetch(int first_key, int stage) {
    const PageFormat& format = a_.format;
    const int token = thread_index() / kChunks;
    const int chunk = thread_index() % kChunks;
    SIMAK_KEEP_LOOP
    for (int first = 0; first < kKeys; first += kPageTokens) {
      const std::byte* page = first_key + first < piece_.hi ? pages_[(first_key + first) / kPageTokens] : nullptr;
      const int lo = piece_.lo - first_key - first - token;
      const int hi = piece_.hi - first_key - first - token;
      const auto copy = [&](Tile<kKeys>& tile, std::size_t offset, int width) {
        const bool has_chunk = page != nullptr && 8 * chunk < width;
        // A copy that reads nothing is given a real address all the same.
        const auto* from =
            has_chunk ? page + offset + 2 * (token * width + 8 * chunk) : reinterpret_cast<const std::byte*>(a_.sights);
        const int row_bytes = has_chunk ? 2 * width : 0;
        SIMAK_UNROLL
        for (int i = 0; i < kPageTokens; i += kThreads / kChunks) {
          start_copy(tile.from_corner(first + i / 8 * 8, 0, token + i % 8, chunk), from + i * row_bytes,
                     has_chunk && i >= lo && i < hi);
        }
      };
      copy(shared_.k[stage], format.keys_at(kv_head_), format.key_width);
      copy(shared_.v[stage], format.values_at(kv_head_), format.value_width);
    }
  }

  SIMAK_DEVICE void multiply_keys(Tile<kKeys>& k, Scores& scores) {
    const int lane = lane_index();
    SIMAK_UNROLL
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      std::uint32_t q[kTiles][4];
      SIMAK_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        load_matrices(q[tile], shared_.q.from_corner(first_query() + 16 * tile, chunk, lane % 16, lane / 16));
      }
      SIMAK_UNROLL
      for (int n = 0; n < kKeys / 8; n += 2) {
        std::uint32_t keys[4];
        load_matrices(keys, k.from_corner(8 * n, chunk, lane / 16 * 8 + lane % 8, lane / 8 % 2));
        SIMAK_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          multiply(scores[tile][n], q[tile], keys[0], keys[1]);
          multiply(scores[tile][n + 1], q[tile], keys[2], keys[3]);
        }
      }
    }
  }

  SIMAK_DEVICE void adjust(int first_key, bool is_edge, Scores& scores) {
    const AttentionSpec& spec = a_.spec;
    const int key = first_key + first_column();
    const bool is_plain = spec.softcap == 0 && spec.bias.data == nullptr;
    if (!is_plain) {
      for_queries([&](int tile, int half, int place) {
        for_values(scores[tile], half, [&](float& score, int) { score *= spec.scale; });
        if (spec.softcap != 0) {
          for_values(scores[tile], half, [&](float& score, int) { score = capped(score, spec.softcap); });
        }
        if (spec.bias.data == nullptr) return;
        const Query query = shared_.queries[place].query;
        const int distance = key - a_.sights[query.row].position;
        for_values(scores[tile], half,
                   [&](float& score, int i) { score += bias_of(spec.bias, query.head, distance + i); });
      });
    }
    const float factor = is_plain ? spec.scale * kLog2E : kLog2E;
    for_queries([&](int tile, int half, int /*place*/) {
      for_values(scores[tile], half, [&](float& score, int) { score *= factor; });
    });
    if (!is_edge) return;
    sync_warp();  // Keeps this a branch. Otherwise the compiler makes every tile pay for the mask.
    for_queries([&](int tile, int half, int place) {
      const int lo = shared_.queries[place].lo - key;
      const int hi = shared_.queries[place].hi - key;
      for_values(scores[tile], half, [&](float& score, int i) { score = i < lo || i >= hi ? -INFINITY : score; });
    });
  }

  /// Online softmax: scores become weights relative to the peak so far.
  SIMAK_DEVICE void weigh(Scores& scores) {
    for_queries([&](int tile, int half, int /*place*/) {
      Mass& mass = mass_[tile][half];
      float peak = mass.peak;
      for_values(scores[tile], half, [&](float score, int) { peak = fmaxf(peak, score); });
      peak = reduce_lanes<4>(peak, Max());
      const float origin = origin_of(peak);
      const float kept = quick_exp2(mass.peak - origin);
      mass = {peak, mass.total * kept};
      for_values(scores[tile], half, [&](float& score, int) {
        score = quick_exp2(score - origin);
        mass.total += score;
      });
      for_values(sums_[tile], half, [&](float& sum, int) { sum *= kept; });
    });
  }

  SIMAK_DEVICE void multiply_values(const Scores& weights, Tile<kKeys>& v) {
    const int lane = lane_index();
    SIMAK_UNROLL
    for (int n = 0; n < kKeys / 8; n += 2) {
      // Two products' results lie in the lanes just as the next product's left operand must.
      std::uint32_t p[kTiles][4];
      SIMAK_UNROLL
      for (int i = 0; i < 4 * kTiles; ++i) {
        const float (&from)[4] = weights[i / 4][n + i / 2 % 2];
        p[i / 4][i % 4] = pack_pair(from[i % 2 * 2], from[i % 2 * 2 + 1]);
      }
      SIMAK_UNROLL
      for (int chunk = 0; chunk < kChunks; chunk += 2) {
        std::uint32_t values[4];
        load_transposed(values, v.from_corner(8 * n, chunk, lane % 16, lane / 16));
        SIMAK_UNROLL
        for (int tile = 0; tile < kTiles; ++tile) {
          multiply(sums_[tile][chunk], p[tile], values[0], values[1]);
          multiply(sums_[tile][chunk + 1], p[tile], values[2], values[3]);
        }
      }
    }
  }

  /// The sums of earlier blocks wait in the output, since a second set would not fit in the registers.
  SIMAK_DEVICE void end_block(bool is_first, bool is_last) {
    const int width = a_.spec.heads.value_dim;
    const int left = width - first_column();
    const bool is_split = piece_.partial >= 0;
    for_queries([&](int tile, int half, int place) {
      Mass whole = shared_.queries[place].whole;
      const Blend blend = absorb(whole, {mass_[tile][half].peak, reduce_lanes<4>(mass_[tile][half].total, Sum())});
      sync_warp();
      if (place >= piece_.queries) return;

      const Query query = shared_.queries[place].query;
      float* y = is_split ? partial_of(a_, piece_.partial + place, kv_head_)
                          : row_of(a_.out.y, query.row) + query.head * width;
      if (lane_index() % 4 == 0) {
        shared_.queries[place].whole = whole;
        if (is_split) store_mass(a_, y, whole);
      }
      y += first_column();
      const int stored = is_first ? 0 : left;
      const bool is_final = is_last && !is_split;
      const float normalizer = is_final ? normalizer_of(whole) : 1;
      for_values(sums_[tile], half, [&](float& sum, int i) { sum = blend(i < stored ? y[i] : 0, sum) * normalizer; });
      for_values(sums_[tile], half, [&](float sum, int i) {
        if (i < left) y[i] = sum;
      });
      if (!is_final || a_.out.rounded == nullptr) return;
      Bfloat16* rounded =
          a_.out.rounded + std::ptrdiff_t{query.row} * a_.out.y.columns + query.head * width + first_column();
      for_values(sums_[tile], half, [&](float sum, int i) {
        if (i < left) rounded[i] = narrow(sum);
      });
    });
    clear();
  }

  SIMAK_DEVICE void clear() {
    for_queries([&](int tile, int half, int /*place*/) {
      mass_[tile][half] = {};
      for_values(sums_[tile], half, [](float& sum, int) { sum = 0; });
    });
  }

  const AttentionArgs& a_;
  const Piece piece_;
  Shared& shared_;
  const int kv_head_;
  const std::byte* const* const pages_;
  Mass mass_[kTiles][2];  ///< Of this block of keys. Each total is of this lane's keys alone.
  float sums_[kTiles][kChunks][4];
};

template <int kDim, int kTiles>
SIMAK_KERNEL(kThreads)
flash_attention_kernel(AttentionArgs a) {
  const Piece piece = a.pieces[grid_row() / a.spec.heads.kv];
  if (piece.queries > 0) Flash<kDim, kTiles>(a, piece).run();
}

template <int kDim, int kTiles>
AttentionKernel flash_attention() {
  using Work = Flash<kDim, kTiles>;
  static_assert(sizeof(typename Work::Shared) <= 99 << 10, "the most that every GPU since Ampere gives a block");
  return {{entry_of<flash_attention_kernel<kDim, kTiles>>(), sizeof(typename Work::Shared)}, kDim, Work::kQueries};
}

}  // namespace
}  // namespace simak::cuda
