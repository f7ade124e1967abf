#pragma once

// How the operands of a product are stored, and the micro-kernel that multiplies them. Weights, keys and values all go
// through it. An operand is a run of 32-bit words, each holding one float32 or two 16-bit values.

#include <cstring>

#include "backend/cpu/isa/vectors.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

using Word = std::uint32_t;

/// One row of the left operand, for one block of the depth. Its odd size spreads rows over the cache's sets.
template <class Format>
struct alignas(64) RowBlock {
  Word words[Format::kBlock / Format::kPack];
  float scale;
};

/// Where the steps of a panel's depth are, in words: step i is at (i / 4) * group + (i % 4) * step.
struct Strides {
  std::ptrdiff_t step;
  std::ptrdiff_t group;
};

/// The right operand: `words` steps of the depth, each with a word for every column of a panel. It may be in several
/// parts, of `part_words` steps each. A `Cell` is a word as it is stored.
template <class Cell>
struct Columns {
  const Cell* const* parts;
  int part_words;
  int words;
  Strides strides;
};

/// Memory to fetch during a product. It is laid out as the right operand, and moves `pace` bytes for each group.
struct Lookahead {
  const std::byte* address;
  int pace;
};

/// Where a product goes: rows of a panel's width.
struct Sums {
  float* data;
  int stride;
  bool accumulate;
};

/// The micro-kernel for vector registers: up to kRows rows by two vectors of columns.
template <class Format>
struct VectorTiles {
  static constexpr int kPanel = 2 * kLanes;
  static constexpr int kRows = HWY_TARGET <= HWY_AVX3 ? 12 : 6;
  static constexpr int kTaskRows = 96;
  static constexpr int kBlock = 256;
  static constexpr int kPlanes = kStreams;
  using Cell = Word;
  struct Session {};

  template <int Rows = kRows, class Row, class Stored>
  static HWY_INLINE void multiply(int rows, const Row* a, const Columns<Stored>& b, Sums c, Lookahead& next) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return multiply<Rows - 1>(rows, a, b, c, next);
    }
    tile<Rows>(a, b, c, next);
  }

 private:
  template <int Rows, class Row, class Stored>
  static HWY_NOINLINE void tile(const Row* a, const Columns<Stored>& b, Sums c, Lookahead& next) {
    // Plain arrays, and only unrolled loops over them: anything more, and the compiler keeps them in memory.
    typename Format::Sum left[Rows];
    typename Format::Sum right[Rows];
    typename Format::Sum left_spare[Rows];
    typename Format::Sum right_spare[Rows];
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      left[row] = Format::zero();
      right[row] = Format::zero();
      left_spare[row] = Format::zero();
      right_spare[row] = Format::zero();
    }
    const std::byte* ahead = next.address;
    const int pace = next.pace;
    const Strides strides = b.strides;
    const Word* x = a->words;
    const Stored* const* part = b.parts;
    for (int remaining = b.words; remaining > 0; remaining -= b.part_words) {
      const Stored* w = *part++;
      for (const Word* end = x + std::min(remaining, b.part_words); x != end;
           x += 4, w += strides.group, ahead += pace) {
#pragma GCC unroll 4
        for (int step = 0; step < 4; ++step) {
          for (int line = 0; line < kPanel; line += 64 / sizeof(Stored)) {
            __builtin_prefetch(ahead + (step * strides.step + line) * sizeof(Stored));
          }
          const auto w_left = Format::columns(w + step * strides.step);
          const auto w_right = Format::columns(w + step * strides.step + kLanes);
#pragma GCC unroll 12
          for (int row = 0; row < Rows; ++row) {
            const auto value = Format::broadcast(x + row * (sizeof *a / sizeof(Word)) + step);
            left[row] = Format::add(value, w_left, left[row], left_spare[row]);
            right[row] = Format::add(value, w_right, right[row], right_spare[row]);
          }
        }
      }
    }
    next.address = ahead;
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      float* sums = c.data + row * c.stride;
      const auto before = [&](int at) { return c.accumulate ? load(sums + at) : zeros(); };
      store(Format::result(left[row], left_spare[row], a[row].scale, before(0)), sums);
      store(Format::result(right[row], right_spare[row], a[row].scale, before(kLanes)), sums + kLanes);
    }
  }
};

struct Float32 : VectorTiles<Float32> {
  static constexpr int kPack = 1;
  static constexpr int kStep = 4;  ///< The depth is padded to a multiple of this.
  static constexpr bool kScaled = false;

  static HWY_INLINE Floats columns(const Word* words) { return load(reinterpret_cast<const float*>(words)); }
  static HWY_INLINE Floats broadcast(const Word* word) { return splat(*reinterpret_cast<const float*>(word)); }

  using Sum = Floats;
  static HWY_INLINE Sum zero() { return zeros(); }
  static HWY_INLINE Sum add(Floats a, Floats b, Sum sum, Sum& /*spare*/) { return hn::MulAdd(a, b, sum); }
  static HWY_INLINE Floats result(Sum sum, Sum /*spare*/, float /*scale*/, Floats before) { return before + sum; }

  /// Writes the words for two vectors of values.
  static HWY_INLINE void narrow(Floats low, Floats high, Word* words) {
    store(low, reinterpret_cast<float*>(words));
    store(high, reinterpret_cast<float*>(words) + kLanes);
  }
  static HWY_INLINE Floats widen(const Word* words) { return columns(words); }
};

/// 16-bit fixed point, for processors with no matrix unit: they multiply these twice as fast as float32, and bfloat16
/// no faster. Each block is scaled to a Euclidean length of at most kLength, so by the Cauchy-Schwarz inequality no
/// dot product leaves 32 bits. Values round to about 1e-4 of the block's RMS, against 2e-3 in bfloat16.
struct Fixed16 : VectorTiles<Fixed16> {
  static constexpr int kPack = 2;
  static constexpr int kStep = 8;
  static constexpr bool kScaled = true;
  static constexpr float kLength = 32700;
  /// For values that are scaled one key at a time: a block of them is no longer than 16 * 4095 < 2^31 / kLength.
  static constexpr float kValuePeak = 4095;

  static constexpr hn::Repartition<std::int16_t, FloatTag> kShorts{};
  using Shorts = hn::Vec<decltype(kShorts)>;

  static HWY_INLINE Shorts columns(const Word* words) {
    return hn::LoadU(kShorts, reinterpret_cast<const std::int16_t*>(words));
  }
  static HWY_INLINE Shorts columns(const std::uint16_t* pairs) {
    const hn::Rebind<std::int8_t, decltype(kShorts)> bytes;
    return hn::PromoteTo(kShorts, hn::LoadU(bytes, reinterpret_cast<const std::int8_t*>(pairs)));
  }
  static HWY_INLINE Shorts broadcast(const Word* word) { return hn::BitCast(kShorts, Float32::broadcast(word)); }

  using Sum = Integers;
  static HWY_INLINE Sum zero() { return hn::Zero(kInts); }
  /// Only Arm's instructions use the spare sum.
  static HWY_INLINE Sum add(Shorts a, Shorts b, Sum sum, [[maybe_unused]] Sum& spare) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // The tile needs nearly every register. Given intrinsics, g++ moves the sums about and spills some.
    Integers product;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(product.raw)
                 : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::ReorderWidenMulAccumulate(kInts, a, b, sum, spare);
#endif
  }
  static HWY_INLINE Floats result(Sum sum, Sum spare, float scale, Floats before) {
    return hn::MulAdd(hn::ConvertTo(kFloats, hn::RearrangeToOddPlusEven(sum, spare)), splat(scale), before);
  }

  static HWY_INLINE void narrow(Floats low, Floats high, Word* words) {
    hn::StoreU(hn::OrderedDemote2To(kShorts, nearest(low), nearest(high)), kShorts,
               reinterpret_cast<std::int16_t*>(words));
  }
  static HWY_INLINE Floats widen(const Word* words) {
    const hn::Rebind<std::int16_t, FloatTag> half;
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(half, reinterpret_cast<const std::int16_t*>(words))));
  }
};

/// For the KV cache: the same products, but keys and values are stored in 8 bits, scaled by their peaks.
struct Fixed8 : Fixed16 {
  using Cell = std::uint16_t;
  static constexpr float kValuePeak = 127;
};

template <class Format>
constexpr bool kInBytes = sizeof(typename Format::Cell) < sizeof(Word);

/// A weight starts with a scale for each column.
inline float* scales_of(WeightView weight) { return reinterpret_cast<float*>(weight.memory); }
constexpr std::ptrdiff_t scale_count(int panels, int panel_columns) { return round_up(panels * panel_columns, 16); }

/// An odd number of kilobytes, so that the four planes of a weight meet in no cache set.
constexpr std::ptrdiff_t plane_size(std::ptrdiff_t bytes) { return (ceil_div<std::ptrdiff_t>(bytes, 1024) | 1) * 1024; }

/// How many words a depth takes, with its padding.
template <class Format>
constexpr int words_of(int depth) {
  return round_up(depth, Format::kStep) / Format::kPack;
}

/// Writes `count` values times `factor`, and zeros up to the padded depth. It may write up to a whole block.
template <class Format>
HWY_INLINE void narrow_all(const float* x, int count, float factor, Word* words) {
  int i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    Format::narrow(load(x + i) * splat(factor), load(x + i + kLanes) * splat(factor), words + i / Format::kPack);
  }
  const auto tail = [&](int at) {
    return at < count ? FirstLanes{static_cast<std::size_t>(count - at)}.get(x + at) * splat(factor) : zeros();
  };
  for (; i < round_up(count, Format::kStep); i += 2 * kLanes) {
    Format::narrow(tail(i), tail(i + kLanes), words + i / Format::kPack);
  }
}

/// The size of one integer step, for values whose squares sum to `squares`. NaN stays NaN, and so reaches the result.
template <class Format>
HWY_INLINE float step_for(float squares) {
  return (std::sqrt(squares) + 1e-18F) * (1 / Format::kLength);  // The addend covers squares that underflowed.
}

/// Makes one block of a left operand from `count` values times `factor`.
template <class Format>
HWY_INLINE void encode_block(const float* x, int count, float factor, RowBlock<Format>& block) {
  if constexpr (Format::kScaled) {
    const float step = step_for<Format>(sum_of_squares(x, count));
    block.scale = step * factor;
    factor = 1 / step;
  }
  narrow_all<Format>(x, count, factor, block.words);
}

template <class Format>
HWY_INLINE int block_depth(int depth, int block) {
  return std::min(+Format::kBlock, depth - block * Format::kBlock);
}

/// One column of a right operand, or with `first` at column 0, its whole panel.
template <class Format>
struct Column {
  static constexpr int kBlockWords = Format::kBlock / Format::kPack;
  static constexpr Strides kDense{Format::kPanel, 4 * Format::kPanel};

  using Cell = typename Format::Cell;

  Cell* first;
  int depth;
  Strides strides;

  [[nodiscard]] Cell* block(int index) const { return first + index * (kBlockWords / 4) * strides.group; }
  [[nodiscard]] int words(int block) const { return words_of<Format>(block_depth<Format>(depth, block)); }

  /// Returns the column's scale.
  HWY_INLINE float pack(const float* values) const {
    const int blocks = ceil_div(depth, Format::kBlock);
    float scale = 1;
    if constexpr (kInBytes<Format>) {
      scale = (peak_of(values, depth) + 1e-18F) * (1 / Format::kValuePeak);
    } else if constexpr (Format::kScaled) {
      float longest = 0;
      for (int b = 0; b < blocks && !std::isnan(longest); ++b) {
        longest = std::max(sum_of_squares(values + b * Format::kBlock, block_depth<Format>(depth, b)), longest);
      }
      scale = step_for<Format>(longest);
    }
    for (int b = 0; b < blocks; ++b) {
      alignas(64) Word dense[kBlockWords];
      narrow_all<Format>(values + b * Format::kBlock, block_depth<Format>(depth, b), 1 / scale, dense);
      for_words(b, [&](int i, Cell& cell) {
        cell = kInBytes<Format> ? (dense[i] & 0xFF) | (dense[i] >> 16 << 8) : dense[i];
      });
    }
    return scale;
  }

  /// y = residual + scale * the column's words
  void unpack(float scale, const float* residual, float* y) const {
    for (int b = 0; b * Format::kBlock < depth; ++b) {
      alignas(64) Word dense[kBlockWords] = {};
      for_words(b, [&](int i, const Word& word) { dense[i] = word; });
      for_vectors(block_depth<Format>(depth, b), [&](int i, auto lanes) {
        const int at = b * Format::kBlock + i;
        const Floats before = residual ? lanes.get(residual + at) : zeros();
        lanes.put(Format::widen(dense + i / Format::kPack) * splat(scale) + before, y + at);
      });
    }
  }

 private:
  template <class Body>
  HWY_INLINE void for_words(int b, Body body) const {
    const auto [step, group] = strides;
    Cell* at = block(b);
    for (int i = 0, count = words(b); i < count; i += 4, at += group) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) body(i + j, at[j * step]);
    }
  }
};

}  // namespace
}  // namespace simak::cpu
