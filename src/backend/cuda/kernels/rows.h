#pragma once

// The kernels in which a row of the grid takes a row of a tensor.

#include "backend/cuda/kernels/threads.h"

namespace simak::cuda {
namespace {

SIMAK_KERNEL(kThreads) copy_kernel(CopyArgs a) {
  const Move move = a.moves != nullptr ? a.moves[grid_row()] : a.only;
  for_columns(a.words, [&](std::size_t i) {
    static_cast<std::uint32_t*>(move.to)[i] = static_cast<const std::uint32_t*>(move.from)[i];
  });
}

SIMAK_KERNEL(kThreads) convert_kernel(ConvertArgs a) {
  const int row = grid_row();
  for_columns(a.to.width, [&](int i) {
    const float value = row < a.from.rows && i < a.from.columns ? row_of(a.from, row)[i] : 0;
    store_value(value, a.to.data, std::ptrdiff_t{row} * a.to.width + i, a.to.is_bfloat16);
  });
}

SIMAK_KERNEL(kThreads) embed_kernel(EmbedArgs a) {
  const int row = grid_row();
  for_columns(a.y.columns, [&](int i) {
    float value =
        a.scale * load_value(a.table.data, std::ptrdiff_t{a.ids[row]} * a.table.width + i, a.table.is_bfloat16);
    if (a.residual.data != nullptr) value += row_of(a.residual, row)[i];
    row_of(a.y, row)[i] = value;
  });
}

/// This thread takes the values from `first` on, `step` apart, and `sum` adds over the threads that share the row.
template <class Total, class Write>
SIMAK_DEVICE void normalize(const float* x, int count, const NormSpec& spec, int first, int step, Total sum,
                            Write write) {
  const auto size = static_cast<float>(count);
  float mean = 0;
  if (spec.kind == NormKind::layer) {
    for (int i = first; i < count; i += step) mean += x[i];
    mean = sum(mean) / size;
  }
  float squares = 0;
  for (int i = first; i < count; i += step) squares = fmaf(x[i] - mean, x[i] - mean, squares);
  squares = sum(squares);
  float divisor = sqrtf(spec.kind == NormKind::unit ? squares : squares / size + spec.epsilon);
  if (spec.kind == NormKind::unit && divisor < spec.epsilon) divisor = spec.epsilon;
  const float factor = 1 / divisor;
  for (int i = first; i < count; i += step) {
    float value = (x[i] - mean) * factor;
    if (spec.weight.data != nullptr) value *= spec.weight.data[i];
    if (spec.bias.data != nullptr) value += spec.bias.data[i];
    write(i, value);
  }
}

SIMAK_KERNEL(kMostThreads) norm_kernel(NormArgs a) {
  const int row = grid_row();
  normalize(
      row_of(a.x, row), a.x.columns, a.spec, thread_index(), block_threads(),
      [](float part) { return reduce_block(part, Sum()); },
      [&](int i, float value) {
        put(a.out, row, i, a.residual.data != nullptr ? value + row_of(a.residual, row)[i] : value);
      });
}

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

/// A product's epilogue.
SIMAK_KERNEL(kThreads) finish_kernel(FinishArgs a) {
  const int row = grid_row();
  const Epilogue& then = a.epilogue;
  const auto biased = [&](int i) {
    const float sum = row_of(a.sums, row)[i];
    return then.bias.data != nullptr ? sum + then.bias.data[i] : sum;
  };
  for_columns(a.out.y.columns, [&](int i) {
    float value = activate(biased(i), then.act, then.act_param);
    if (a.gated) value *= biased(a.out.y.columns + i);
    value *= then.scale;
    put(a.out, row, i, then.residual.data != nullptr ? value + row_of(then.residual, row)[i] : value);
  });
}

SIMAK_KERNEL(kThreads) pool_kernel(PoolArgs a) {
  for_columns(a.x.columns, [&](int i) {
    float total = a.mode == PoolMode::max ? -INFINITY : 0;
    float weights = 0;
    for (int row = 0; row < a.x.rows; ++row) {
      const float value = row_of(a.x, row)[i];
      const float weight = a.mode == PoolMode::weighted_mean ? static_cast<float>(a.first_position + row + 1) : 1;
      weights += weight;
      if (a.mode != PoolMode::max) {
        total += weight * value;
      } else if (value > total || std::isnan(value)) {
        total = value;
      }
    }
    a.y[i] =
        a.mode == PoolMode::max ? total : total / (a.mode == PoolMode::mean_sqrt_length ? sqrtf(weights) : weights);
  });
}

SIMAK_KERNEL(kThreads) rnn_cell_kernel(CellArgs a) {
  const int row = grid_row();
  const int width = a.y.columns;
  const float* input = row_of(a.step.from_input, row);
  const float* state = row_of(a.step.from_state, row);
  for_columns(width, [&](int i) {
    const auto gate = [&](int index) { return input[index * width + i] + state[index * width + i]; };
    float& y = row_of(a.y, row)[i];
    if (a.step.cell == Cell::elman) {
      y = tanhf(gate(0));
    } else if (a.step.cell == Cell::gru) {
      const float fresh = tanhf(fmaf(sigmoid(gate(0)), state[2 * width + i], input[2 * width + i]));
      y = fmaf(sigmoid(gate(1)), row_of(a.step.previous, row)[i] - fresh, fresh);
    } else {
      float& memory = row_of(a.step.memory, row)[i];
      memory = fmaf(sigmoid(gate(1)), memory, sigmoid(gate(0)) * tanhf(gate(2)));
      y = sigmoid(gate(3)) * tanhf(memory);
    }
  });
}

/// The norm, RoPE and the write to the cache. A warp takes one head of q, or one of k with its values.
SIMAK_KERNEL(kThreads) prepare_qkv_kernel(QkvArgs a) {
  const int row = grid_row();
  const int lane = lane_index();
  int head = grid_column() * kWarps + warp_index();
  const bool is_key = head >= a.q.heads;
  if (is_key) head -= a.q.heads;
  const HeadStep step = is_key ? a.k : a.q;
  if (head >= step.heads) return;

  const int dim = a.heads.dim;
  float* x = row_of(step.x, row) + head * dim;
  if (step.is_normed) {
    normalize(
        x, dim, step.norm, lane, kWarp, [](float part) { return reduce_lanes(part, Sum()); },
        [&](int i, float value) { x[i] = value; });
    sync_warp();
  }
  const int half = a.rotation.columns / 2;
  for (int i = lane; i < half; i += kWarp) {
    const float cosine = row_of(a.rotation, row)[i];
    const float sine = row_of(a.rotation, row)[half + i];
    const float first = x[i];
    const float second = x[half + i];
    x[i] = fmaf(-second, sine, first * cosine);
    x[half + i] = fmaf(first, sine, second * cosine);
  }
  if (!is_key) return;
  sync_warp();

  const PageFormat& format = a.format;
  const auto [page, token] = a.slots[row];
  for (int i = lane; i < format.key_width; i += kWarp) {
    const std::ptrdiff_t at = format.is_bfloat16 ? token * format.key_width + i : i * kPageTokens + token;
    store_value(i < dim ? x[i] : 0, page + format.keys_at(head), at, format.is_bfloat16);
  }
  const float* v = row_of(a.v, row) + head * a.heads.value_dim;
  for (int i = lane; i < format.value_width; i += kWarp) {
    store_value(i < a.heads.value_dim ? v[i] : 0, page + format.values_at(head), token * format.value_width + i,
                format.is_bfloat16);
  }
}

}  // namespace
}  // namespace simak::cuda
