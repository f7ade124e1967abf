#pragma once

#include "backend/cpu/isa/formats.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

template <class Format>
struct LinearKernels {
  using Block = RowBlock<Format>;
  using Weights = Panel<Format>;
  static constexpr int kPanel = Format::kPanel;
  static constexpr int kStepBytes = 4 * kPanel * sizeof(Word);  // What four steps of the depth read of a panel.

  /// Encoded rows are [depth block][row], so that a product reads them in order.
  static int padded(int rows) { return round_up(rows, Format::kRows); }
  static std::size_t encoded_bytes(int rows, int depth) {
    return sizeof(Block) * padded(rows) * ceil_div(depth, Format::kBlock);
  }

  static void encode_rows(Tensor x, int first, int count, std::byte* encoded) {
    for (int row = first; row < first + count; ++row) {
      Block* block = reinterpret_cast<Block*>(encoded) + row;
      for (int b = 0; b * Format::kBlock < x.columns; ++b, block += padded(x.rows)) {
        encode_block(x.row(row) + b * Format::kBlock, Weights::block_depth(x.columns, b), 1, *block);
      }
    }
  }

  static void linear(const LinearTask& task) {
    [[maybe_unused]] const typename Format::Session session;
    const int blocks = ceil_div(task.depth, Format::kBlock);
    if (task.rows <= 4 * Format::kRows) {
      // Few rows: the time goes into reading the weight, so read it from end to end.
      for (int panel = 0; panel < task.panels; ++panel) {
        for (int b = 0; b < blocks; ++b) {
          product(task, panel, b, reinterpret_cast<const std::byte*>(weights(task, panel, b)) + kStreamLead);
        }
      }
    } else {
      // Many rows: use a block of x for every panel while it is in the cache.
      for (int b = 0; b < blocks; ++b) {
        for (int panel = 0; panel < task.panels; ++panel) {
          const bool last = panel + 1 == task.panels;
          const Word* next = last && b + 1 < blocks ? weights(task, 0, b + 1) : weights(task, panel + 1, last ? 0 : b);
          product(task, panel, b, reinterpret_cast<const std::byte*>(next));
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
    constexpr int kWords = std::min(Weights::kBlockWords, 128);
    Block rows[Format::kRows] = {};
    alignas(64) Word words[kWords * kPanel];
    alignas(64) float sums[Format::kRows * kPanel];
    // Ordinary numbers in every format: some processors are faster on zeros.
    for (int i = 0; i < kWords * kPanel; ++i) words[i] = 0x3F003F00 | (random_bits(0, i) & 0x80FF80FF);
    for (Block& row : rows) std::memcpy(row.words, words, kWords * sizeof(Word));
    const Word* part = words;
    for (int i = 0; i < repeats; ++i) {
      Lookahead idle{reinterpret_cast<const std::byte*>(words), 0};
      Format::multiply(Format::kRows, rows, {&part, kWords, kWords}, {sums, kPanel, false}, idle);
      asm volatile("" : : "r"(sums) : "memory");
    }
    return 2.0 * repeats * Format::kRows * kPanel * kWords * Format::kPack;
  }

 private:
  static const std::byte* panel_at(const LinearTask& task, int panel) {
    return task.weight + (task.first_panel + panel) * Weights::bytes(task.depth);
  }
  static const Word* weights(const LinearTask& task, int panel, int b) {
    return Weights::block(panel_at(task, panel), b);
  }

  /// All rows times one block of one panel. The row tiles share the work of fetching what comes next.
  static HWY_INLINE void product(const LinearTask& task, int panel, int b, const std::byte* next) {
    const Block* rows = reinterpret_cast<const Block*>(task.encoded) + b * padded(task.y.rows) + task.first_row;
    const Word* part = weights(task, panel, b);
    const int words = words_of<Format>(Weights::block_depth(task.depth, b));
    const Columns columns{&part, words, words};
    Lookahead ahead{next, ceil_div(kStepBytes, ceil_div(task.rows, Format::kRows))};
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
        const auto scale_of = [&](int half) { return load(Weights::scales(panel_at(task, panel + half)) + i); };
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
