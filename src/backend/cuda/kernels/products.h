#pragma once

// A product's epilogue, and the whole product of a few rows.

#include "backend/cuda/kernels/threads.h"

namespace simak::cuda {
namespace {

SIMAK_DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

SIMAK_DEVICE float activate(float x, Act act, float cap) {
  switch (act) {
    case Act::none:
      break;
    case Act::relu:
      return x < 0 ? 0 : x;  // Unlike fmaxf, this keeps a NaN.
    case Act::gelu_erf:
      return 0.5F * x * (1 + erff(x * 0.707106781F));
    case Act::gelu_tanh:
      return 0.5F * x * (1 + tanhf(0.797884561F * x * fmaf(0.044715F * x, x, 1)));
    case Act::silu:
      return x * sigmoid(x);
    case Act::tanh:
      return tanhf(x);
    case Act::sigmoid:
      return sigmoid(x);
    case Act::softcap:
      return cap * tanhf(x / cap);
  }
  return x;
}

/// What is absent is 0, and `up` is the biased sum that a gate multiplies. Where there is only something to add, the
/// order is cuBLASLt's, since it may be the one to do it.
SIMAK_DEVICE Quad finished(const Finish& then, Quad sums, Quad bias, Quad up, Quad residual) {
  const Epilogue& epilogue = then.epilogue;
  if (then.only_adds()) {
    for_four([&](int j) { sums[j] = sums[j] + residual[j] + bias[j]; });
    return sums;
  }
  for_four([&](int j) {
    const float value = activate(sums[j] + bias[j], epilogue.act, epilogue.act_param);
    sums[j] = (then.gated ? value * up[j] : value) * epilogue.scale + residual[j];
  });
  return sums;
}

SIMAK_KERNEL(kThreads) finish_kernel(FinishArgs a) {
  take_turn();
  const int row = grid_row();
  const Finish& then = a.then;
  const int width = then.out.y.columns;
  for_columns(ceil_div(width, 4), [&](int quad) {
    const int i = 4 * quad;
    Quad up{};
    if (then.gated) up = quad_of(a.sums, row, width + i) + quad_of(then.epilogue.bias, 0, width + i);
    put(then.out, row, i,
        finished(then, quad_of(a.sums, row, i), quad_of(then.epilogue.bias, 0, i), up,
                 quad_of(then.epilogue.residual, row, i)));
  });
}

/// With up to eight rows, a product is bound by reading the weight. cuBLASLt would get there by dividing each sum. Here
/// a block takes 16 rows of the weight, and one warp adds them up in order while four others copy. They begin before
/// the kernel's turn, so memory stays busy during the small kernels between two products.
class FewRows {
 public:
  static constexpr int kColumns = 512;
  static constexpr int kStages = 4;
  /// One chunk more than a row's values, so that eight rows' same chunk is in eight banks.
  static constexpr int kPitch = 2 * kColumns + 16;

  SIMAK_DEVICE explicit FewRows(const FewRowsArgs& args)
      : a_(args), y_(args.then.out.y), steps_(ceil_div(args.weight.width, kColumns)) {}

  SIMAK_DEVICE void run() const { thread_index() < kThreads ? copy() : add_up(); }

 private:
  /// The weight's 16 rows, and then those of x.
  [[nodiscard]] SIMAK_DEVICE std::byte* stage_row(int step, int row) const {
    return shared_memory() + (step % kStages * (16 + y_.rows) + row) * kPitch;
  }

  /// A gated block has eight outputs: their gates, and then the rows that those multiply.
  [[nodiscard]] SIMAK_DEVICE int output_of(int row) const {
    return a_.then.gated ? 8 * grid_row() + row % 8 : 16 * grid_row() + row;
  }
  [[nodiscard]] SIMAK_DEVICE int weight_row(int row) const {
    return Min()(output_of(row), y_.columns - 1) + (a_.then.gated && row >= 8 ? y_.columns : 0);
  }

  SIMAK_DEVICE void copy_row(int step, int row, const void* matrix, std::ptrdiff_t from_row) const {
    const int chunk = thread_index() % (kColumns / 8);
    const int column = step * kColumns + 8 * chunk;
    const bool is_read = column < a_.weight.width;
    const auto* from = static_cast<const Bfloat16*>(matrix) + from_row * a_.weight.width;
    if (step < steps_) start_copy(stage_row(step, row) + 16 * chunk, from + (is_read ? column : 0), is_read);
  }

  SIMAK_DEVICE void copy() const {
    constexpr int kRowsAtOnce = kThreads / (kColumns / 8);
    const int first = thread_index() / (kColumns / 8);
    const auto copy_weight = [&](int step) {
      SIMAK_UNROLL
      for (int i = 0; i < 16; i += kRowsAtOnce) copy_row(step, first + i, a_.weight.data, weight_row(first + i));
    };
    const auto copy_x = [&](int step) {
      for (int row = first; row < y_.rows; row += kRowsAtOnce) copy_row(step, 16 + row, a_.x, row);
      end_copy_group();
    };
    for (int step = 0; step < kStages; ++step) copy_weight(step);
    take_turn();
    for (int step = 0; step < kStages; ++step) copy_x(step);
    for (int step = 0; step < steps_; ++step) {
      step == 0 ? finish_copy_groups<kStages - 1>() : finish_copy_groups<kStages - 2>();
      sync_block();
      if (step == 0) continue;
      copy_weight(step - 1 + kStages);
      copy_x(step - 1 + kStages);
    }
  }

  SIMAK_DEVICE void add_up() const {
    take_turn();
    const Finish& then = a_.then;
    const int lane = lane_index();
    const auto row = [&](int j) { return lane % 4 * 2 + j % 2; };
    const auto place = [&](int j) { return lane / 4 + j / 2 * 8; };
    const auto is_output = [&](int j) {
      return row(j) < y_.rows && output_of(place(j)) < y_.columns && (j < 2 || !then.gated);
    };
    Quad bias{};
    Quad residual{};
    for_four([&](int j) {
      if (then.epilogue.bias.data != nullptr) bias[j] = then.epilogue.bias.data[weight_row(place(j))];
      if (then.epilogue.residual.data != nullptr && is_output(j)) {
        residual[j] = row_of(then.epilogue.residual, row(j))[output_of(place(j))];
      }
    });

    Quad sums{};
    for (int step = 0; step < steps_; ++step) {
      sync_block();
      const std::byte* weights = stage_row(step, lane % 16) + lane / 16 * 16;
      const std::byte* x = stage_row(step, 16 + Min()(lane % 8, y_.rows - 1)) + lane / 8 * 16;
      SIMAK_UNROLL
      for (int at = 0; at < 2 * kColumns; at += 64) {
        std::uint32_t left[2][4];
        std::uint32_t right[4];
        load_matrices(left[0], weights + at);
        load_matrices(left[1], weights + at + 32);
        load_matrices(right, x + at);
        multiply(sums.values, left[0], right[0], right[1]);
        multiply(sums.values, left[1], right[2], right[3]);
      }
    }

    const Quad results = finished(then, sums, bias, {sums[2] + bias[2], sums[3] + bias[3]}, residual);
    for_four([&](int j) {
      if (is_output(j)) put(then.out, row(j), output_of(place(j)), results[j]);
    });
  }

  const FewRowsArgs& a_;
  const Tensor& y_;
  int steps_;
};

SIMAK_KERNEL(kThreads + kWarp) few_rows_kernel(FewRowsArgs a) {
  let_next_begin();
  FewRows(a).run();
}

}  // namespace
}  // namespace simak::cuda
