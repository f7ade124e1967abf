#pragma once

// The micro-kernel for vector registers. Weights, keys and values all go through it. An operand is a run of 32-bit
// words, each holding one float32 or two 16-bit values.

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

/// Memory to fetch during a product, from several places at once. Each moves `pace` bytes for a group of steps.
struct Lookahead {
  const std::byte* places[kStreams];
  int pace;
  std::ptrdiff_t moved = 0;

  /// `count` places, so many bytes apart. Only AMX may be given fewer than all.
  static HWY_INLINE Lookahead evenly(const void* first, std::ptrdiff_t apart, int pace, int count = kStreams) {
    Lookahead ahead{{}, pace};
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) ahead.places[i] = static_cast<const std::byte*>(first) + i * apart;
    return ahead;
  }
};

/// Where a product goes: rows of a panel's width.
struct Sums {
  float* data;
  int stride;
  bool accumulate;

  [[nodiscard]] HWY_INLINE Floats before(const float* at) const { return accumulate ? load(at) : zeros(); }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
#define SIMAK_WITHOUT_VNNI

/// Adds the products of pairs to two sums: of bytes in 16 bits, or of 16-bit values in 32. A tile needs nearly every
/// register, and given intrinsics, g++ moves the sums about and spills some. Zen 3 is fastest in this order.
template <class Left, class Right>
HWY_INLINE void add_pairs(Left x, Right w_left, Right w_right, Integers& left, Integers& right) {
  constexpr bool kOfBytes = sizeof(hn::TFromV<Right>) == 1;
  const auto product = [x](Right w) {
    Integers pairs;
    if constexpr (kOfBytes) asm volatile("vpmaddubsw %2, %1, %0" : "=v"(pairs.raw) : "v"(w.raw), "v"(x.raw));
    if constexpr (!kOfBytes) asm volatile("vpmaddwd %2, %1, %0" : "=v"(pairs.raw) : "v"(w.raw), "v"(x.raw));
    return pairs;
  };
  const auto plus = [](Integers sum, Integers pairs) {
    if constexpr (kOfBytes) asm volatile("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(pairs.raw));
    if constexpr (!kOfBytes) asm volatile("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(pairs.raw));
    return sum;
  };
  const Integers first = product(w_left);
  const Integers second = product(w_right);
  left = plus(left, first);
  right = plus(right, second);
}
#endif

/// Tiles of up to kRows rows by two vectors of columns.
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
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) left[row] = right[row] = Format::zero();
    Lookahead ahead = next;
    const Strides strides = b.strides;
    const Word* x = a->words;
    const Stored* const* part = b.parts;
    for (int remaining = b.words; remaining > 0; remaining -= b.part_words) {
      const Stored* w = *part++;
      for (const Word* end = x + std::min(remaining, b.part_words); x != end;
           x += 4, w += strides.group, ahead.moved += ahead.pace) {
#pragma GCC unroll 4
        for (int step = 0; step < 4; ++step) {
          for (int line = 0; line < kPanel; line += 64 / sizeof(Stored)) {
            __builtin_prefetch(ahead.places[step] + ahead.moved + line * sizeof(Stored));
          }
          const auto w_left = Format::columns(w + step * strides.step);
          const auto w_right = Format::columns(w + step * strides.step + kLanes);
#pragma GCC unroll 12
          for (int row = 0; row < Rows; ++row) {
            const auto value = Format::broadcast(x + row * (sizeof *a / sizeof(Word)) + step);
            Format::add(value, w_left, w_right, left[row], right[row]);
          }
        }
      }
    }
    next.moved = ahead.moved;
#pragma GCC unroll 12
    for (int row = 0; row < Rows; ++row) {
      float* sums = c.data + row * c.stride;
      store(Format::result(left[row], a[row].scale, c.before(sums)), sums);
      store(Format::result(right[row], a[row].scale, c.before(sums + kLanes)), sums + kLanes);
    }
  }
};

}  // namespace
}  // namespace simak::cpu
