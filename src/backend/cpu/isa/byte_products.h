#pragma once

// The micro-kernel for quantised weights, and the 8-bit rows that it multiplies them by. All sums are exact.

#include "backend/cpu/isa/codes.h"
#include "backend/cpu/isa/rotation.h"

namespace simak::cpu {
namespace {

/// Without a dot product instruction, x86 sums bytes fastest in 16 bits. A 16-bit lane takes two of each step's four
/// products, for a group's steps: a run. Both operands are scaled so that the values that meet in a lane have a limited
/// Euclidean length, which by the Cauchy-Schwarz inequality bounds their sum.
constexpr bool kShortSums = kLevelOffset != 0 && HWY_TARGET > HWY_AVX3_DL;

/// Adds up the values that meet in one 16-bit lane. Elements 0 and 2 get the two lanes' totals.
template <int kDistance = 1, class Vector>
HWY_INLINE Vector by_lane(Vector v) {
  if constexpr (kDistance < kLanes) return by_lane<kDistance == 1 ? 4 : 2 * kDistance>(v + exchanged<kDistance>(v));
  return v;
}

/// One row of the left operand, for one block of the depth.
template <int kBlock>
struct alignas(64) ByteBlock {
  std::int8_t values[kBlock];
  Word run_starts[kShortSums ? kBlock / kGroupSize : 1];  ///< Two 16-bit sums, which cancel the levels' offset.
  std::int32_t start;                                     ///< The same for 32-bit sums, and the levels' halves.
  float scale;
  float exact[kExactInputs];  ///< In a row's first block: the inputs that are not rounded.

  /// From `count` values in whole units, for weights whose runs are no longer than `weight_run`.
  HWY_INLINE void encode(const float* x, int count, int weight_run) {
    scale = step_of(x, count, INT16_MAX / weight_run) + 1e-30F;
    const Floats factor = splat(1 / scale);
    Integers total = hn::Zero(kInts);
    for (int at = 0; at < count; at += kUnit) {
      Integers v[kUnitVectors];
#pragma GCC unroll 16
      for (int i = 0; i < kUnitVectors; ++i) v[i] = nearest(load(x + at + i * kLanes), factor);
#pragma GCC unroll 4
      for (int i = 0; i < kUnitVectors; i += 4) {
        const auto both = [&](int j) { return hn::OrderedDemote2To(Fixed16::kShorts, v[j], v[j + 1]); };
        hn::StoreU(hn::OrderedDemote2To(kBytes, both(i), both(i + 2)), kBytes, values + at + i * kLanes);
      }
      constexpr int kRunVectors = kGroupSize / kLanes;
#pragma GCC unroll 4
      for (int i = 0; i < kUnitVectors; i += kRunVectors) {
        Integers sum = v[i];
#pragma GCC unroll 8
        for (int j = 1; j < kRunVectors; ++j) sum = sum + v[i + j];
        total = total + sum;
        if constexpr (kShortSums) {
          const Integers starts = hn::ShiftLeft<7>(hn::Neg(by_lane(sum)));
          const Integers joined = hn::TableLookupBytes(starts, hn::Set(kInts, 0x09080100));
          run_starts[(at + i * kLanes) / kGroupSize] = hn::GetLane(joined);
        }
      }
    }
    const int sum = hn::ReduceSum(kInts, total);
    start = sum / 2 - (kShortSums ? 0 : kLevelOffset * sum);
  }

  HWY_INLINE void scale_into(Integers sum, float* to, bool accumulate) const {
    store(hn::MulAdd(hn::ConvertTo(kFloats, sum), splat(scale), accumulate ? load(to) : zeros()), to);
  }

 private:
  static HWY_INLINE float step_of(const float* x, int count, int run_length) {
    Floats peak = zeros();
    Floats longest = zeros();
    for (const float* run = x; run < x + count; run += kGroupSize) {
      Floats squares = zeros();
#pragma GCC unroll 8
      for (int i = 0; i < kGroupSize; i += kLanes) {
        const Floats size = hn::Abs(load(run + i));
        // The instruction saturates at the sum of two products, unless two neighbours stay within 128 together.
        peak = hn::Max(peak, kShortSums ? size + exchanged<1>(size) : size);
        squares = hn::MulAdd(size, size, squares);
      }
      if constexpr (kShortSums) longest = hn::Max(longest, by_lane(squares));
    }
    constexpr float kRounding = 2.1F;  // The most that rounding adds to the length of 16 values.
    return std::max(max_of(peak) / 127, std::sqrt(max_of(longest)) / (static_cast<float>(run_length) - kRounding));
  }
};

/// A block of one panel. Each unit of its depth has four pieces: two groups for the panel's left half, and two for its
/// right. Strides are in bytes.
struct Pieces {
  const std::byte* first;
  std::ptrdiff_t piece;
  std::ptrdiff_t unit;
};

/// Fetches one unit's share of the pieces that are needed next, and moves on.
HWY_INLINE void fetch(Pieces& ahead) {
  for (int at = 0; at < ahead.unit; at += 64) {
#pragma GCC unroll 4
    for (int piece = 0; piece < 4; ++piece) __builtin_prefetch(ahead.first + piece * ahead.piece + at);
  }
  ahead.first += ahead.unit;
}

HWY_INLINE Bytes load_bytes(const std::byte* from) {
  return hn::LoadU(kBytes, reinterpret_cast<const std::int8_t*>(from));
}

/// For vector registers: up to kRows rows by two vectors of columns.
struct VectorByteTiles {
  static constexpr int kPanel = 2 * kLanes;
  /// Emulated vectors gain nothing from more rows, and would take minutes to compile.
  static constexpr int kRows = HWY_TARGET == HWY_EMU128 ? 1 : Fixed16::kRows;
  static constexpr int kTaskRows = 192;
  static constexpr int kBlock = 256;
  static constexpr bool kInPlanes = true;
  /// Up to this many rows, codes are decoded in registers.
  static constexpr int kDecodingRows = kRows > 1 ? 4 : 0;
  using Block = ByteBlock<kBlock>;
  struct Session {};

  template <int Bits, int Rows = Bits == 8 ? kRows : kDecodingRows>
  static HWY_INLINE void multiply(int rows, const Block* a, const Pieces& b, int units, Sums c, Pieces& next) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return multiply<Bits, Rows - 1>(rows, a, b, units, c, next);
    }
    tile<Bits, Rows>(a, b, units, c, next);
  }

 private:
  static HWY_INLINE void add(Integers values, Bytes w_left, Bytes w_right, Integers& left, Integers& right) {
#ifdef SIMAK_WITHOUT_VNNI
    add_pairs(values, w_left, w_right, left, right);
#else
    const hn::Repartition<std::conditional_t<kLevelOffset == 0, std::int8_t, std::uint8_t>, FloatTag> levels;
    left = hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(levels, w_left), hn::BitCast(kBytes, values), left);
    right = hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(levels, w_right), hn::BitCast(kBytes, values), right);
#endif
  }

  static HWY_INLINE Integers broadcast(const void* word) {
    return hn::BitCast(kInts, Float32::broadcast(static_cast<const Word*>(word)));
  }

  template <int Bits, int Rows>
  static HWY_NOINLINE void tile(const Block* a, const Pieces& b, int units, Sums c, Pieces& next) {
    Integers left[Rows];
    Integers right[Rows];
    Integers totals[2 * Rows];  // Of short sums.
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      left[row] = right[row] = totals[2 * row] = totals[2 * row + 1] = broadcast(&a[row].start);
    }
    Pieces ahead = next;
    const std::byte* w = b.first;
    const std::ptrdiff_t to_right = 2 * b.piece;
    const std::ptrdiff_t unit = b.unit;
    std::ptrdiff_t to_next = b.piece;
    for (int group = 0; group < 2 * units; ++group, w += to_next, to_next = unit - to_next) {
      if (group % 2 == 0) fetch(ahead);
      const std::int8_t* x = a->values + group * kGroupSize;
#pragma GCC unroll 12
      for (int row = 0; row < Rows; ++row) {
        if constexpr (kShortSums) left[row] = right[row] = broadcast(a[row].run_starts + group);
      }
#pragma GCC unroll 8
      for (int step = 0; step < kGroupSteps; ++step) {
        const Bytes w_left = Codes<Bits>::levels(step, [&](int i) { return load_bytes(w + i * sizeof(Bytes)); });
        const Bytes w_right =
            Codes<Bits>::levels(step, [&](int i) { return load_bytes(w + to_right + i * sizeof(Bytes)); });
#pragma GCC unroll 12
        for (int row = 0; row < Rows; ++row) {
          add(broadcast(x + row * sizeof *a + 4 * step), w_left, w_right, left[row], right[row]);
        }
      }
#pragma GCC unroll 12
      for (int row = 0; row < Rows && kShortSums; ++row) {
        widen<Rows>(left[row], totals[2 * row]);
        widen<Rows>(right[row], totals[2 * row + 1]);
      }
    }
    next.first = ahead.first;
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      float* sums = c.data + row * c.stride;
      a[row].scale_into(kShortSums ? totals[2 * row] : left[row], sums, c.accumulate);
      a[row].scale_into(kShortSums ? totals[2 * row + 1] : right[row], sums + kLanes, c.accumulate);
    }
  }

  template <int Rows>
  static HWY_INLINE void widen(Integers run, Integers& total) {
    total = total + hn::WidenMulPairwiseAdd(kInts, hn::BitCast(Fixed16::kShorts, run), hn::Set(Fixed16::kShorts, 1));
    if constexpr (Rows > 2) asm volatile("" : "+m"(total));  // The runs need the registers.
  }
};

}  // namespace
}  // namespace simak::cpu
