#pragma once

// How the operands of a product are stored: in float32, or in fixed point.

#include <cstring>

#include "backend/cpu/isa/tiles.h"

namespace simak::cpu {
namespace {

struct Float32 : VectorTiles<Float32> {
  static constexpr int kPack = 1;
  static constexpr int kStep = 4;  ///< The depth is padded to a multiple of this.
  static constexpr bool kScaled = false;

  static HWY_INLINE Floats columns(const Word* words) { return load(reinterpret_cast<const float*>(words)); }
  static HWY_INLINE Floats broadcast(const Word* word) { return splat(*reinterpret_cast<const float*>(word)); }

  using Sum = Floats;
  static HWY_INLINE Sum zero() { return zeros(); }
  static HWY_INLINE void add(Floats x, Floats w_left, Floats w_right, Sum& left, Sum& right) {
    left = hn::MulAdd(x, w_left, left);
    right = hn::MulAdd(x, w_right, right);
  }
  static HWY_INLINE Floats result(Sum sum, float /*scale*/, Floats before) { return before + sum; }

  /// Writes the words for two vectors of values times `factor`.
  static HWY_INLINE void narrow(Floats low, Floats high, Floats factor, Word* words) {
    store(low * factor, reinterpret_cast<float*>(words));
    store(high * factor, reinterpret_cast<float*>(words) + kLanes);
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

#ifdef SIMAK_WITHOUT_VNNI
  using Sum = Integers;
  static HWY_INLINE Sum zero() { return hn::Zero(kInts); }
  static HWY_INLINE void add(Shorts x, Shorts w_left, Shorts w_right, Sum& left, Sum& right) {
    add_pairs(x, w_left, w_right, left, right);
  }
  static HWY_INLINE Integers whole(Sum sum) { return sum; }
#else
  struct Sum {
    Integers main, spare;  // Only Arm's instructions use the spare one.
  };
  static HWY_INLINE Sum zero() { return {hn::Zero(kInts), hn::Zero(kInts)}; }
  static HWY_INLINE void add(Shorts x, Shorts w_left, Shorts w_right, Sum& left, Sum& right) {
    left.main = hn::ReorderWidenMulAccumulate(kInts, x, w_left, left.main, left.spare);
    right.main = hn::ReorderWidenMulAccumulate(kInts, x, w_right, right.main, right.spare);
  }
  static HWY_INLINE Integers whole(Sum sum) { return hn::RearrangeToOddPlusEven(sum.main, sum.spare); }
#endif
  static HWY_INLINE Floats result(Sum sum, float scale, Floats before) {
    return hn::MulAdd(hn::ConvertTo(kFloats, whole(sum)), splat(scale), before);
  }

  static HWY_INLINE void narrow(Floats low, Floats high, Floats factor, Word* words) {
    hn::StoreU(hn::OrderedDemote2To(kShorts, nearest(low, factor), nearest(high, factor)), kShorts,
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
    Format::narrow(load(x + i), load(x + i + kLanes), splat(factor), words + i / Format::kPack);
  }
  const auto tail = [&](int at) {
    return at < count ? FirstLanes{static_cast<std::size_t>(count - at)}.get(x + at) : zeros();
  };
  for (; i < round_up(count, Format::kStep); i += 2 * kLanes) {
    Format::narrow(tail(i), tail(i + kLanes), splat(factor), words + i / Format::kPack);
  }
}

/// The size of one integer step, for values whose squares sum to `squares`. NaN stays NaN, and so reaches the result.
template <class Format>
HWY_INLINE float step_for(float squares) {
  return (std::sqrt(squares) + 1e-18F) * (1 / Format::kLength);  // The addend covers squares that underflowed.
}

/// What a block's values are divided by.
template <class Format>
HWY_INLINE float step_of([[maybe_unused]] const float* x, [[maybe_unused]] int count) {
  if constexpr (Format::kScaled) return step_for<Format>(sum_of_squares(x, count));
  return 1;
}

/// Makes one block of a left operand from `count` values times `factor`, given their step.
template <class Format>
HWY_INLINE void encode_block(const float* x, int count, float step, float factor, RowBlock<Format>& block) {
  block.scale = step * factor;
  narrow_all<Format>(x, count, Format::kScaled ? 1 / step : factor, block.words);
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

  [[nodiscard]] static HWY_INLINE float scale_for(const float* values, int depth) {
    if constexpr (kInBytes<Format>) return (peak_of(values, depth) + 1e-18F) * (1 / Format::kValuePeak);
    float scale = 0;
    for (int b = 0; b * Format::kBlock < depth && !std::isnan(scale); ++b) {
      scale = std::max(step_of<Format>(values + b * Format::kBlock, block_depth<Format>(depth, b)), scale);
    }
    return scale;
  }

  HWY_INLINE void pack(const float* values, float scale) const {
    for (int b = 0; b * Format::kBlock < depth; ++b) {
      alignas(64) Word dense[kBlockWords];
      narrow_all<Format>(values + b * Format::kBlock, block_depth<Format>(depth, b), 1 / scale, dense);
      for_words(b, [&](int i, Cell& cell) {
        cell = kInBytes<Format> ? (dense[i] & 0xFF) | (dense[i] >> 16 << 8) : dense[i];
      });
    }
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
