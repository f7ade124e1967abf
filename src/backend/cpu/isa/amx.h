#pragma once

#include "backend/cpu/isa/byte_products.h"

// isa/tile_instructions.h, or the tests' model of it.
#include SIMAK_TILE_INSTRUCTIONS

namespace simak::cpu {
namespace {

enum Tile { top_left, top_right, bottom_left, bottom_right, top, bottom, left, right };

template <bool kTall, class Sum, class Action>
HWY_INLINE void for_sums(Sum* sums, int stride, Action action) {
  action.template operator()<top_left>(sums);
  action.template operator()<top_right>(sums + 16);
  if constexpr (kTall) {
    action.template operator()<bottom_left>(sums + 16 * stride);
    action.template operator()<bottom_right>(sums + 16 * stride + 16);
  }
}

/// bfloat16 on AMX tiles: up to 32 rows by 32 columns, as four tiles of sums. Tiles always have 16 rows, so buffers
/// are padded to that; what the extra rows hold reaches no other row.
struct Bfloat16 {
  static constexpr int kPanel = 32;
  static constexpr int kRows = 32;
  static constexpr int kTaskRows = 256;
  static constexpr int kBlock = 512;
  static constexpr int kPlanes = 1;  // The rows of a tile are evenly spaced.
  static constexpr int kPack = 2;
  static constexpr int kStep = 32;
  static constexpr bool kScaled = false;
  using Cell = Word;

  /// Keeps the calling thread's tiles configured.
  struct Session {
    Session() {
      struct alignas(64) Config {
        std::uint8_t palette = 1;
        std::uint8_t reserved[15] = {};
        std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
        std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
      };
      static constexpr Config kConfig;
      tile_configure(kConfig);
    }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session() { tile_release(); }
  };

  static HWY_INLINE void multiply(int rows, const RowBlock<Bfloat16>* a, const Columns<Word>& b, Sums c,
                                  Lookahead& next) {
    rows > 16 ? tiles<true>(a, b, c, next) : tiles<false>(a, b, c, next);
  }

  static HWY_INLINE void narrow(Floats low, Floats high, Floats factor, Word* words) {
    const hn::Repartition<hwy::bfloat16_t, FloatTag> both;
    hn::StoreU(hn::OrderedDemote2To(both, low * factor, high * factor), both,
               reinterpret_cast<hwy::bfloat16_t*>(words));
  }
  static HWY_INLINE Floats widen(const Word* words) {
    const hn::Rebind<hwy::bfloat16_t, FloatTag> half;
    return hn::PromoteTo(kFloats, hn::LoadU(half, reinterpret_cast<const hwy::bfloat16_t*>(words)));
  }

 private:
  template <bool kTall, class Row>
  static void tiles(const Row* a, const Columns<Word>& b, Sums c, Lookahead& next) {
    const std::ptrdiff_t sums_stride = c.stride * sizeof(float);
    for_sums<kTall>(c.data, c.stride,
                    [&]<int T>(float* sums) { c.accumulate ? tile_load<T>(sums, sums_stride) : tile_zero<T>(); });
    for (int word = 0; word < b.words; word += 16) {
      const Word* w = b.parts[word / b.part_words] + word % b.part_words * kPanel;
      tile_load<top>(a[0].words + word, sizeof *a);
      tile_load<left>(w, kPanel * sizeof(Word));
      tile_dot_bf16<top_left, top, left>();
      tile_load<right>(w + 16, kPanel * sizeof(Word));
      tile_dot_bf16<top_right, top, right>();
      if constexpr (kTall) {
        tile_load<bottom>(a[16].words + word, sizeof *a);
        tile_dot_bf16<bottom_left, bottom, left>();
        tile_dot_bf16<bottom_right, bottom, right>();
      }
      for (const std::byte* place : next.places) {
        for (int at = 0; place && at < 4 * next.pace; at += 64) __builtin_prefetch(place + next.moved + at, 0, 2);
      }
      next.moved += 4 * next.pace;
    }
    for_sums<kTall>(c.data, c.stride, [&]<int T>(float* sums) { tile_store<T>(sums, sums_stride); });
  }
};

/// Bytes on the same tiles. The two pieces of half a panel are adjacent, and make one tile.
struct MatrixByteTiles {
  static constexpr int kPanel = 32;
  static constexpr int kRows = 32;
  static constexpr int kTaskRows = 256;
  static constexpr int kBlock = 512;
  static constexpr bool kInPlanes = false;
  static constexpr int kDecodingRows = 0;
  using Block = ByteBlock<kBlock>;
  using Session = Bfloat16::Session;

  template <int Bits>
  static HWY_INLINE void multiply(int rows, const Block* a, const Pieces& b, int units, Sums c, Pieces& next) {
    static_assert(Bits == 8);
    alignas(64) std::int32_t sums[kRows * kPanel];
    rows > 16 ? tiles<true>(a, b, units, sums, next) : tiles<false>(a, b, units, sums, next);
    for (int row = 0; row < rows; ++row) {
      for (int i = 0; i < kPanel; i += kLanes) {
        const Integers sum = hn::Load(kInts, sums + row * kPanel + i) + hn::Set(kInts, a[row].start);
        a[row].scale_into(sum, c.data + row * c.stride + i, c.accumulate);
      }
    }
  }

 private:
  template <bool kTall>
  static void tiles(const Block* a, const Pieces& b, int units, std::int32_t* sums, Pieces& next) {
    for_sums<kTall>(sums, kPanel, []<int T>(std::int32_t* /*sums*/) { tile_zero<T>(); });
    for (int unit = 0; unit < units; ++unit) {
      tile_load<top>(a[0].values + unit * kUnit, sizeof *a);
      tile_load<left>(b.first + unit * b.unit, 64);
      tile_dot_bytes<top_left, top, left>();
      tile_load<right>(b.first + unit * b.unit + 2 * b.piece, 64);
      tile_dot_bytes<top_right, top, right>();
      if constexpr (kTall) {
        tile_load<bottom>(a[16].values + unit * kUnit, sizeof *a);
        tile_dot_bytes<bottom_left, bottom, left>();
        tile_dot_bytes<bottom_right, bottom, right>();
      }
      fetch(next);
    }
    for_sums<kTall>(sums, kPanel, []<int T>(std::int32_t* to) { tile_store<T>(to, kPanel * sizeof *to); });
  }
};

}  // namespace
}  // namespace simak::cpu
