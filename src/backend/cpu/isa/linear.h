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

 private:
  static std::ptrdiff_t scale_words(int panels) { return round_up(panels * kPanel, 16); }
  static std::ptrdiff_t panel_words(int depth) { return std::ptrdiff_t{words_of<Format>(depth) / 4} * kGroup; }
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
    const int blocks = ceil_div(task.weight.depth, Format::kBlock);
    const auto panel_at = [&](int panel) { return Weights::at(task.weight, (task.first_panel + panel) * kPanel); };
    if (task.rows <= 4 * Format::kRows) {
      // Few rows: the time goes into reading the weight, so read it from end to end. The first tile of several goes
      // through a whole block, so that much must be there already.
      const int lead = task.rows <= Format::kRows ? kStreamLead * kStreams / Format::kPlanes
                                                  : Column<Format>::kBlockWords / 4 * kGroupBytes;
      for (int panel = 0; panel < task.panels; ++panel) {
        const Column<Format> weights = panel_at(panel);
        for (int b = 0; b < blocks; ++b) product(task, weights, panel, b, weights.block(b) + lead / sizeof(Word));
      }
    } else {
      // Many rows: use a block of x for every panel while it is in the cache.
      for (int b = 0; b < blocks; ++b) {
        for (int panel = 0; panel < task.panels; ++panel) {
          const bool last = panel + 1 == task.panels;
          const Word* next = last && b + 1 < blocks ? panel_at(0).block(b + 1) : panel_at(panel + 1).block(last ? 0 : b);
          product(task, panel_at(panel), panel, b, next);
        }
      }
    }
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
      Format::multiply(Format::kRows, rows, {&part, kWords, kWords, Column<Format>::kDense}, {sums, kPanel, false}, idle);
      asm volatile("" : : "r"(sums) : "memory");
    }
    return 2.0 * repeats * Format::kRows * kPanel * kWords * Format::kPack;
  }

 private:
  /// All rows times one block of one panel. The row tiles share the work of fetching what comes next.
  static HWY_INLINE void product(const LinearTask& task, Column<Format> weights, int panel, int b, const Word* next) {
    const Block* rows = reinterpret_cast<const Block*>(task.encoded) + b * padded(task.y.rows) + task.first_row;
    const Word* part = weights.block(b);
    const Columns columns{&part, weights.words(b), weights.words(b), weights.strides};
    Lookahead ahead{reinterpret_cast<const std::byte*>(next), ceil_div(kGroupBytes, ceil_div(task.rows, Format::kRows))};
    for (int row = 0; row < task.rows; row += Format::kRows) {
      const Sums sums{task.sums + (panel * padded(task.rows) + row) * kPanel, kPanel, b > 0};
      Format::multiply(std::min(+Format::kRows, task.rows - row), rows + row, columns, sums, ahead);
    }
  }

  template <Act kAct>
  static void finish(const LinearTask& task) {
    const Epilogue epilogue = *task.epilogue;
    const Tensor y = task.y;
    const int span = task.gated ? 2 : 1;
    const int panel_sums = padded(task.rows) * kPanel;
    for (int panel = 0; panel < task.panels; panel += span) {
      const int first = (task.first_panel + panel) / span * kPanel;
      for_vectors(std::min(kPanel, y.columns - first), [&](int i, auto lanes) {
        const auto scale_of = [&](int half) {
          return load(Weights::scales(task.weight) + (task.first_panel + panel + half) * kPanel + i);
        };
        const auto bias_of = [&](int half) {
          return epilogue.bias ? lanes.get(epilogue.bias.data + half * y.columns + first + i) : zeros();
        };
        const Floats scale = scale_of(0);
        const Floats bias = bias_of(0);
        const Floats up_scale = scale_of(span - 1);
        const Floats up_bias = bias_of(span - 1);
        const float* sums = task.sums + panel * panel_sums + i;
        for (int row = task.first_row; row < task.first_row + task.rows; ++row, sums += kPanel) {
          Floats value = activate<kAct>(hn::MulAdd(load(sums), scale, bias), epilogue.act_param);
          if (span == 2) value = value * hn::MulAdd(load(sums + panel_sums), up_scale, up_bias);
          const Floats residual = epilogue.residual ? lanes.get(epilogue.residual.row(row) + first + i) : zeros();
          lanes.put(hn::MulAdd(value, splat(epilogue.scale), residual), y.row(row) + first + i);
        }
      });
    }
  }
};

}  // namespace
}  // namespace simak::cpu
