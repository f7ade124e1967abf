#pragma once

#include "backend/cpu/isa/formats.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

/// A weight of 16 or 32 bits a value. In memory: every column's scale, and then the planes, each of them
/// [panel][group of steps][column].
template <class Format>
struct PlainWeights : Format {
  using Block = RowBlock<Format>;
  using Format::kPanel;
  using Format::kRows;
  static constexpr std::nullptr_t set_inputs = nullptr;  // NOLINT(readability-identifier-naming)

  static std::size_t bytes(int depth, int panels) {
    return sizeof(Word) * (scale_count(panels, kPanel) + Format::kPlanes * plane_words(depth, panels));
  }
  static void pack_column(const float* values, WeightView weight, int column, float* /*scratch*/) {
    const float scale = scales_of(weight)[column] = Column<Format>::scale_for(values, weight.depth);
    column_at(weight, column).pack(values, scale);
  }
  static void unpack_column(WeightView weight, int column, float scale, const float* residual, float* y) {
    column_at(weight, column).unpack(scales_of(weight)[column] * scale, residual, y);
  }

  static HWY_INLINE float encode(const float* x, WeightView weight, int block, Block& to) {
    const int count = block_depth<Format>(weight.depth, block);
    x += block * Format::kBlock;
    encode_block(x, count, step_of<Format>(x, count), 1, to);
    return 0;
  }

  static double exercise(int repeats) {
    [[maybe_unused]] const typename Format::Session session;
    constexpr int kWords = 128;
    Block rows[kRows] = {};
    alignas(64) Word words[kWords * kPanel];
    alignas(64) float sums[kRows * kPanel];
    // Ordinary numbers in every format: some processors are faster on zeros.
    for (int i = 0; i < kWords * kPanel; ++i) words[i] = 0x3F003F00 | (random_bits(0, i) & 0x80FF80FF);
    for (Block& row : rows) std::memcpy(row.words, words, kWords * sizeof(Word));
    const Word* part = words;
    for (int i = 0; i < repeats; ++i) {
      Lookahead idle = Lookahead::evenly(words, 0, 0);
      const Columns<Word> columns{&part, kWords, kWords, Column<Format>::kDense};
      Format::multiply(kRows, rows, columns, {sums, kPanel, false}, idle);
      asm volatile("" : : "r"(sums) : "memory");
    }
    return 2.0 * repeats * kRows * kPanel * kWords * Format::kPack;
  }

  /// Some panels of a weight, from `first` on.
  class Reader {
   public:
    Reader(WeightView weight, int first, int rows)
        : first_(column_at(weight, first * kPanel)),
          panel_words_(panel_words(weight.depth)),
          rows_(rows),
          pace_(ceil_div(kGroupBytes, ceil_div(rows, kRows))) {}

    [[nodiscard]] const std::byte* at(int panel, int block) const {
      return reinterpret_cast<const std::byte*>(first_.block(block) + panel * panel_words_);
    }
    /// How far ahead to fetch. The first tile of several goes through a whole block, so that much must be there.
    [[nodiscard]] std::ptrdiff_t lead() const {
      return rows_ <= kRows ? kStreamLead * kStreams / Format::kPlanes : Column<Format>::kBlockWords / 4 * kGroupBytes;
    }

    /// All rows times one block of one panel. The row tiles share the work of fetching `next`.
    HWY_INLINE void multiply(const Block* rows, int panel, int block, Sums sums, const std::byte* next) const {
      const auto* part = reinterpret_cast<const Word*>(at(panel, block));
      const Columns<Word> columns{&part, first_.words(block), first_.words(block), first_.strides};
      Lookahead ahead = Lookahead::evenly(next, first_.strides.step * sizeof(Word), pace_, Format::kPlanes);
      for (int row = 0; row < rows_; row += kRows, sums.data += kRows * sums.stride) {
        Format::multiply(std::min(+kRows, rows_ - row), rows + row, columns, sums, ahead);
      }
    }

   private:
    Column<Format> first_;
    std::ptrdiff_t panel_words_;
    int rows_;
    int pace_;
  };

 private:
  /// The words that a group of four steps has in one plane.
  static constexpr int kGroup = 4 * kPanel / Format::kPlanes;
  static constexpr int kGroupBytes = kGroup * sizeof(Word);

  /// In one plane.
  static std::ptrdiff_t panel_words(int depth) { return std::ptrdiff_t{words_of<Format>(depth) / 4} * kGroup; }
  static std::ptrdiff_t plane_words(int depth, int panels) { return plane_size(4 * panels * panel_words(depth)) / 4; }

  static Column<Format> column_at(WeightView weight, int column) {
    Word* planes = reinterpret_cast<Word*>(weight.memory) + scale_count(weight.panels, kPanel);
    return {planes + column / kPanel * panel_words(weight.depth) + column % kPanel,
            weight.depth,
            {Format::kPlanes == 1 ? kPanel : plane_words(weight.depth, weight.panels), kGroup}};
  }
};

}  // namespace
}  // namespace simak::cpu
