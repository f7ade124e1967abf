#pragma once

#include "backend/cpu/isa/formats.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

constexpr int kUpSums = kTaskColumns / 2;  // Where a row of sums has those that the gate multiplies.

/// Takes a task's sums through the epilogue. `shifts` has a value for each row of x, which is added to its products.
template <Act kAct>
void finish(const LinearTask& task, int panel_columns, const float* shifts) {
  static constexpr float kAbsent[kTaskColumns] = {};
  const Epilogue epilogue = *task.epilogue;
  const Tensor y = task.y;
  const bool gated = task.gated;
  const int first = task.first_panel * panel_columns;
  const int count = std::min(task.panels * panel_columns, y.columns - first);
  const float* scales = scales_of(task.weight) + first;
  const float* bias = epilogue.bias ? epilogue.bias.data + first : kAbsent;
  const float* up_scales = gated ? scales + task.weight.panels / 2 * panel_columns : scales;
  const float* up_bias = gated && epilogue.bias ? bias + y.columns : bias;
  const float* sums = task.sums;
  for (int row = task.first_row, end = row + task.rows; row < end; ++row, sums += kSumsStride) {
    const float* residual = epilogue.residual ? epilogue.residual.row(row) + first : kAbsent;
    const Floats shift = splat(shifts[row]);
    float* out = y.row(row) + first;
    // The pieces of rows are too short for the processor to see a pattern in them.
    for (int i = 0; i < count && row + 4 < end; i += 16) __builtin_prefetch(out + 4 * y.stride + i, 1);
    for_vectors(count, [=](int i, auto lanes) {
      Floats value = hn::MulAdd(load(sums + i), load(scales + i), lanes.get(bias + i) + shift);
      value = activate<kAct>(value, epilogue.act_param);
      if (gated) {
        value = value * hn::MulAdd(load(sums + kUpSums + i), load(up_scales + i), lanes.get(up_bias + i) + shift);
      }
      lanes.put(hn::MulAdd(value, splat(epilogue.scale), lanes.get(residual + i)), out + i);
    });
  }
}

constexpr auto finisher(Act act) {
  switch (act) {
    case Act::relu:
      return finish<Act::relu>;
    case Act::gelu_erf:
      return finish<Act::gelu_erf>;
    case Act::gelu_tanh:
      return finish<Act::gelu_tanh>;
    case Act::silu:
      return finish<Act::silu>;
    case Act::tanh:
      return finish<Act::tanh>;
    case Act::sigmoid:
      return finish<Act::sigmoid>;
    case Act::softcap:
      return finish<Act::softcap>;
    case Act::none:
      break;
  }
  return finish<Act::none>;
}

/// The order of a product's blocks, for `PlainWeights` or `QuantizedWeights`.
template <class Weights>
struct LinearKernels {
  using Block = typename Weights::Block;
  static constexpr int kPanel = Weights::kPanel;

  /// Encoded rows are [depth block][row], so that a product reads them in order, and then each row's shift.
  static std::size_t encoded_bytes(int rows, int depth) { return shifts_at(rows, depth) + sizeof(float) * rows; }

  static void encode_row(Tensor x, int row, WeightView weight, std::byte* encoded) {
    Block* block = reinterpret_cast<Block*>(encoded) + row;
    float shift = 0;
    for (int b = 0; b * Weights::kBlock < x.columns; ++b, block += padded(x.rows)) {
      shift += Weights::encode(x.row(row), weight, b, *block);
    }
    reinterpret_cast<float*>(encoded + shifts_at(x.rows, x.columns))[row] = shift;
  }

  static void linear(const LinearTask& task) {
    [[maybe_unused]] const typename Weights::Session session;
    multiply(task, task.first_panel, task.sums);
    if (task.gated) multiply(task, task.first_panel + task.weight.panels / 2, task.sums + kUpSums);
    const auto* shifts = reinterpret_cast<const float*>(task.encoded + shifts_at(task.y.rows, task.weight.depth));
    finisher(task.epilogue->act)(task, kPanel, shifts);
  }

 private:
  static int padded(int rows) { return round_up(rows, Weights::kRows); }
  static std::size_t shifts_at(int rows, int depth) {
    return sizeof(Block) * padded(rows) * ceil_div(depth, Weights::kBlock);
  }

  static HWY_NOINLINE void multiply(const LinearTask& task, int first_panel, float* sums) {
    const int blocks = ceil_div(task.weight.depth, Weights::kBlock);
    const Block* encoded = reinterpret_cast<const Block*>(task.encoded) + task.first_row;
    const std::ptrdiff_t block_stride = padded(task.y.rows);
    const typename Weights::Reader weights(task.weight, first_panel, task.rows);
    for (int column = 0; column < task.panels * kPanel; column += 16) {  // For the epilogue.
      __builtin_prefetch(scales_of(task.weight) + first_panel * kPanel + column);
    }
    const auto product = [&](int panel, int b, const std::byte* next) {
      weights.multiply(encoded + b * block_stride, panel, b, {sums + panel * kPanel, kSumsStride, b > 0}, next);
    };

    if (task.rows <= 4 * Weights::kRows) {
      // Few rows: the time goes into reading the weight, so read it from end to end.
      const std::ptrdiff_t lead = weights.lead();
      for (int panel = 0; panel < task.panels; ++panel) {
        for (int b = 0; b < blocks; ++b) product(panel, b, weights.at(panel, b) + lead);
      }
      return;
    }
    // Many rows: use a block of x for every panel while it is in the cache.
    for (int b = 0; b < blocks; ++b) {
      for (int panel = 0; panel < task.panels; ++panel) {
        const bool last = panel + 1 == task.panels;
        product(panel, b, last && b + 1 < blocks ? weights.at(0, b + 1) : weights.at(panel + 1, last ? 0 : b));
      }
    }
  }
};

}  // namespace
}  // namespace simak::cpu
