#pragma once

// Tiles of keys and values in shared memory, and how they get there from their pages.

#include "backend/cuda/kernels/threads.h"

namespace simak::cuda {
namespace {

template <int kDim>
constexpr int kKeysInTile = kDim > 128 ? 32 : 64;

/// Rows of 16-byte chunks, in slabs that are eight chunks wide. Each row has them in another order, so that eight rows'
/// same chunk is in eight banks. This is the layout that PTX calls a 128-byte swizzle.
template <int kDim>
struct Tile {
  static constexpr int kRows = kKeysInTile<kDim>;

  alignas(1024) std::uint32_t pairs[kDim / 64][kRows][8][4];

  /// Counted from a corner whose row is a multiple of 8. Written so, the places of an unrolled loop differ mostly by
  /// constants, and their addresses share a few registers.
  SIMAK_DEVICE std::uint32_t* at(int first_row, int first_chunk, int row = 0, int chunk = 0) {
    return pairs[first_chunk / 8][row][(first_chunk % 8 + chunk) ^ (row & 7)] + 32 * first_row;
  }
};

template <int kDim>
struct KvTile {
  Tile<kDim> keys, values;

  /// Starts the share of one `copier` among `kCopiers`. Slots outside the piece's keys may hold anything, and a weight
  /// of 0 would not hide a NaN. They become zeros.
  template <int kCopiers>
  SIMAK_DEVICE void fetch(const AttentionArgs& a, const Piece& piece, int kv_head, int first_key, int copier) {
    constexpr int kChunks = kDim / 8;
    const int token = copier / kChunks;
    const int chunk = copier % kChunks;
    SIMAK_KEEP_LOOP
    for (int first = 0; first < Tile<kDim>::kRows; first += kPageTokens) {
      const int key = first_key + first;
      const std::byte* page = key < piece.hi ? a.pages[piece.first_page + key / kPageTokens] : nullptr;
      const int lo = piece.lo - key - token;
      const int hi = piece.hi - key - token;
      const auto copy = [&](Tile<kDim>& tile, std::size_t offset, int width) {
        const bool has_chunk = page != nullptr && 8 * chunk < width;
        // A copy that reads nothing is given a real address all the same.
        const auto* from =
            has_chunk ? page + offset + 2 * (token * width + 8 * chunk) : reinterpret_cast<const std::byte*>(a.sights);
        const int step = has_chunk ? 2 * width * (kCopiers / kChunks) : 0;
        SIMAK_UNROLL
        for (int i = 0; i < kPageTokens; i += kCopiers / kChunks, from += step) {
          start_copy(tile.at(first + i / 8 * 8, chunk, token + i % 8), from, has_chunk && i >= lo && i < hi);
        }
      };
      copy(keys, a.format.keys_at(kv_head), a.format.key_width);
      copy(values, a.format.values_at(kv_head), a.format.value_width);
    }
  }
};

}  // namespace
}  // namespace simak::cuda
