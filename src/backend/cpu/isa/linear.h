#pragma once

#include "backend/cpu/isa/formats.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

/// A weight in memory: every column's scale, and then the planes, each of them [panel][group of steps][column].
template <class Format>
struct PackedPanels {
  static constexpr int kPanel = Format::kPanel;
  /// The words that a group of four steps has in one plane.
  static constexpr int kGroup = 4 * kPanel / Format::kPlanes;

  static std::size_t bytes(int depth, int panels) {
    return sizeof(Word) * (scale_words(panels) + Format::kPlanes * plane_words(depth, panels));
  }
  static float* scales(WeightView weight) { return reinterpret_cast<float*>(weight.memory); }
  static Column<Format> at(WeightView weight, int column) {
    Word* planes = reinterpret_cast<Word*>(weight.memory) + scale_words(weight.panels);
    return {planes + column / kPanel * panel_words(weight.depth) + column % kPanel,
            weight.depth,
            {Format::kPlanes == 1 ? kPanel : plane_words(weight.depth, weight.panels), kGroup}};
  }

  static void pack_column(const float* values, WeightView weight, int column) {
    scales(weight)[column] = at(weight, column).pack(values);
  }
  static void unpack_column(WeightView weight, int column, float scale, const float* residual, float* y) {
    at(weight, column).unpack(scales(weight)[column] * scale, residual, y);
  }

  /// In one plane.
  static std::ptrdiff_t panel_words(int depth) { return std::ptrdiff_t{words_of<Format>(depth) / 4} * kGroup; }

 private:
  static std::ptrdiff_t scale_words(int panels) { return round_up(panels * kPanel, 16); }
  /// A quarter of 4 KB more than a multiple of it, so that the planes meet in no cache set.
  static std::ptrdiff_t plane_words(int depth, int panels) {
    return round_up<std::ptrdiff_t>(panels * panel_words(depth), 1024) + 256;
  }
};

template <class Format>
struct LinearKernels {
  using Block = RowBlock<Format>;
  using Weights = PackedPanels<Format>;
  static constexpr int kPanel = Format::kPanel;
  static constexpr int kGroupBytes = Weights::kGroup * sizeof(Word);

  /// Encoded rows are [depth block][row], so that a product reads them in order.
  static int padded(int rows) { return round_up(rows, Format::kRows); }
  static std::size_t encoded_bytes(int rows, int depth) {
    return sizeof(Block) * padded(rows) * ceil_div(depth, Format::kBlock);
  }

  static void encode_rows(Tensor x, int first, int count, std::byte* encoded) {
    for (int row = first; row < first + count; ++row) {
      Block* block = reinterpret_cast<Block*>(encoded) + row;
      for (int b = 0; b * Format::kBlock < x.columns; ++b, block += padded(x.rows)) {
        encode_block(x.row(row) + b * Format::kBlock, block_depth<Format>(x.columns, b), 1, *block);
      }
    }
  }

  static void linear(const LinearTask& task) {
    [[maybe_unused]] const typename Format::Session session;
    multiply(task, task.first_panel, task.sums);
    if (task.gated) multiply(task, task.first_panel + task.weight.panels / 2, task.sums + kUpSums);
    switch (task.epilogue->act) {
      case Act::none:
        return finish<Act::none>(task);
      case Act::relu:
        return finish<Act::relu>(task);
      case Act::gelu_erf:
        return finish<Act::gelu_erf>(task);
      case Act::gelu_tanh:
        return finish<Act::gelu_tanh>(task);
      case Act::silu:
        return finish<Act::silu>(task);
      case Act::tanh:
        return finish<Act::tanh>(task);
      case Act::sigmoid:
        return finish<Act::sigmoid>(task);
      case Act::softcap:
        return finish<Act::softcap>(task);
    }
  }

  static double exercise(int repeats) {
    [[maybe_unused]] const typename Format::Session session;
    constexpr int kWords = 128;
    Block rows[Format::kRows] = {};
    alignas(64) Word words[kWords * kPanel];
    alignas(64) float sums[Format::kRows * kPanel];
    // Ordinary numbers in every format: some processors are faster on zeros.
    for (int i = 0; i < kWords * kPanel; ++i) words[i] = 0x3F003F00 | (random_bits(0, i) & 0x80FF80FF);
    for (Block& row : rows) std::memcpy(row.words, words, kWords * sizeof(Word));
    const Word* part = words;
    for (int i = 0; i < repeats; ++i) {
      Lookahead idle{reinterpret_cast<const std::byte*>(words), 0};
      Format::multiply(Format::kRows, rows, {&part, kWords, kWords, Column<Format>::kDense}, {sums, kPanel, false},
                       idle);
      asm volatile("" : : "r"(sums) : "memory");
    }
    return 2.0 * repeats * Format::kRows * kPanel * kWords * Format::kPack;
  }

 private:
  static constexpr int kUpSums = kTaskColumns / 2;  // Where a row of sums has those that the gate multiplies.

  static void multiply(const LinearTask& task, int first_panel, float* sums) {
    const int rows = task.rows;
    const int blocks = ceil_div(task.weight.depth, Format::kBlock);
    const Block* encoded = reinterpret_cast<const Block*>(task.encoded) + task.first_row;
    const std::ptrdiff_t block_stride = padded(task.y.rows);
    const Column<Format> weights = Weights::at(task.weight, first_panel * kPanel);
    const auto words_at = [&, stride = Weights::panel_words(weights.depth)](int panel, int b) {
      return weights.block(b) + panel * stride;
    };
    for (int column = 0; column < task.panels * kPanel; column += 16) {  // For the epilogue.
      __builtin_prefetch(Weights::scales(task.weight) + first_panel * kPanel + column);
    }
    const int pace = ceil_div(kGroupBytes, ceil_div(rows, Format::kRows));
    // All rows times one block of one panel. The row tiles share the work of fetching what comes next.
    const auto product = [&](int panel, int b, const Word* next) {
      const Word* part = words_at(panel, b);
      const Columns columns{&part, weights.words(b), weights.words(b), weights.strides};
      Lookahead ahead{reinterpret_cast<const std::byte*>(next), pace};
      for (int row = 0; row < rows; row += Format::kRows) {
        Format::multiply(std::min(+Format::kRows, rows - row), encoded + b * block_stride + row, columns,
                         {sums + row * kSumsStride + panel * kPanel, kSumsStride, b > 0}, ahead);
      }
    };

    if (rows <= 4 * Format::kRows) {
      // Few rows: the time goes into reading the weight, so read it from end to end. The first tile of several goes
      // through a whole block, so that much must be there already.
      const int lead = rows <= Format::kRows ? kStreamLead * kStreams / Format::kPlanes
                                             : Column<Format>::kBlockWords / 4 * kGroupBytes;
      for (int panel = 0; panel < task.panels; ++panel) {
        for (int b = 0; b < blocks; ++b) product(panel, b, words_at(panel, b) + lead / sizeof(Word));
      }
      return;
    }
    // Many rows: use a block of x for every panel while it is in the cache.
    for (int b = 0; b < blocks; ++b) {
      for (int panel = 0; panel < task.panels; ++panel) {
        const bool last = panel + 1 == task.panels;
        product(panel, b, last && b + 1 < blocks ? words_at(0, b + 1) : words_at(panel + 1, last ? 0 : b));
      }
    }
  }

  template <Act kAct>
  static void finish(const LinearTask& task) {
    static constexpr float kAbsent[kTaskColumns] = {};
    const Epilogue epilogue = *task.epilogue;
    const Tensor y = task.y;
    const bool gated = task.gated;
    const int first = task.first_panel * kPanel;
    const int count = std::min(task.panels * kPanel, y.columns - first);
    const float* scales = Weights::scales(task.weight) + first;
    const float* bias = epilogue.bias ? epilogue.bias.data + first : kAbsent;
    const float* up_scales = gated ? scales + task.weight.panels / 2 * kPanel : scales;
    const float* up_bias = gated && epilogue.bias ? bias + y.columns : bias;
    const float* sums = task.sums;
    for (int row = task.first_row, end = row + task.rows; row < end; ++row, sums += kSumsStride) {
      const float* residual = epilogue.residual ? epilogue.residual.row(row) + first : kAbsent;
      float* out = y.row(row) + first;
      // The pieces of rows are too short for the processor to see a pattern in them.
      for (int i = 0; i < count && row + 4 < end; i += 16) __builtin_prefetch(out + 4 * y.stride + i, 1);
      for_vectors(count, [=](int i, auto lanes) {
        Floats value =
            activate<kAct>(hn::MulAdd(load(sums + i), load(scales + i), lanes.get(bias + i)), epilogue.act_param);
        if (gated) value = value * hn::MulAdd(load(sums + kUpSums + i), load(up_scales + i), lanes.get(up_bias + i));
        lanes.put(hn::MulAdd(value, splat(epilogue.scale), lanes.get(residual + i)), out + i);
      });
    }
  }
};

}  // namespace
}  // namespace simak::cpu
