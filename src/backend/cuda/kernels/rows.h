#pragma once

// The kernels in which a row of the grid takes a row of a tensor.

#include "backend/cuda/kernels/products.h"

namespace simak::cuda {
namespace {

SIMAK_KERNEL(kThreads) copy_kernel(CopyArgs a) {
  take_turn();
  const Move move = a.moves != nullptr ? a.moves[grid_row()] : a.only;
  for_columns(a.words, [&](std::size_t i) {
    static_cast<std::uint32_t*>(move.to)[i] = static_cast<const std::uint32_t*>(move.from)[i];
  });
}

SIMAK_KERNEL(kThreads) convert_kernel(ConvertArgs a) {
  take_turn();
  const int row = grid_row();
  for_columns(a.to.width, [&](int i) {
    const float value = row < a.from.rows && i < a.from.columns ? row_of(a.from, row)[i] : 0;
    store_value(value, a.to.data, std::ptrdiff_t{row} * a.to.width + i, a.to.is_bfloat16);
  });
}

SIMAK_KERNEL(kThreads) embed_kernel(EmbedArgs a) {
  take_turn();
  const int row = grid_row();
  for_columns(a.y.columns, [&](int i) {
    float value =
        a.scale * load_value(a.table.data, std::ptrdiff_t{a.ids[row]} * a.table.width + i, a.table.is_bfloat16);
    if (a.residual.data != nullptr) value += row_of(a.residual, row)[i];
    row_of(a.y, row)[i] = value;
  });
}

/// This thread takes the quads of a row from `first` on, `step` apart, and `sum` adds over the threads that share it.
template <class Total, class Write>
SIMAK_DEVICE void normalize(const float* x, int count, const NormSpec& spec, int first, int step, Total sum,
                            Write write) {
  const auto total_of = [&](auto term) {
    float own = 0;
    for (int i = 4 * first; i < count; i += 4 * step) {
      const Quad quad = quad_at(x + i, count - i);
      for_four([&](int j) { own += i + j < count ? term(quad[j]) : 0; });
    }
    return sum(own);
  };
  const auto size = static_cast<float>(count);
  const float mean = spec.kind == NormKind::layer ? total_of([](float value) { return value; }) / size : 0;
  const float squares = total_of([&](float value) { return (value - mean) * (value - mean); });
  float divisor = sqrtf(spec.kind == NormKind::unit ? squares : squares / size + spec.epsilon);
  if (spec.kind == NormKind::unit && divisor < spec.epsilon) divisor = spec.epsilon;
  const float factor = 1 / divisor;
  for (int i = 4 * first; i < count; i += 4 * step) {
    Quad quad = quad_at(x + i, count - i);
    const Quad weight = spec.weight.data != nullptr ? quad_of(spec.weight, 0, i) : Quad{1, 1, 1, 1};
    for_four([&](int j) { quad[j] = (quad[j] - mean) * factor * weight[j]; });
    write(i, quad + quad_of(spec.bias, 0, i));
  }
}

SIMAK_KERNEL(kMostThreads) norm_kernel(NormArgs a) {
  const int row = grid_row();
  if (row == 0 && 4 * thread_index() < a.spec.weight.columns) prefetch(a.spec.weight.data + 4 * thread_index());
  take_turn();
  normalize(
      row_of(a.x, row), a.x.columns, a.spec, thread_index(), block_threads(),
      [](float part) { return reduce_block(part, Sum()); },
      [&](int i, Quad quad) { put(a.out, row, i, quad + quad_of(a.residual, row, i)); });
}

SIMAK_KERNEL(kThreads) pool_kernel(PoolArgs a) {
  take_turn();
  const Pooled sequence = a.sequences[grid_row()];
  const Tensor& x = sequence.x;
  for_columns(x.columns, [&](int i) {
    float total = a.mode == PoolMode::max ? -INFINITY : 0;
    float weights = 0;
    const auto load = [&](int row) { return row_of(x, row)[i]; };
    for_loaded(0, x.rows, 1, load, [&](int row, float value) {
      const float weight =
          a.mode == PoolMode::weighted_mean ? static_cast<float>(sequence.first_position + row + 1) : 1;
      weights += weight;
      if (a.mode != PoolMode::max) {
        total += weight * value;
      } else if (value > total || std::isnan(value)) {
        total = value;
      }
    });
    row_of(a.y, grid_row())[i] =
        a.mode == PoolMode::max ? total : total / (a.mode == PoolMode::mean_sqrt_length ? sqrtf(weights) : weights);
  });
}

SIMAK_KERNEL(kThreads) rnn_cell_kernel(CellArgs a) {
  take_turn();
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
  take_turn();
  const int row = grid_row();
  const int lane = lane_index();
  int head = grid_column() * kWarps + warp_index();
  const bool is_key = head >= a.q.heads;
  if (is_key) head -= a.q.heads;
  const HeadStep step = is_key ? a.k : a.q;
  if (head >= step.heads) return;

  const int dim = a.heads.dim;
  const Slot slot = a.slots[row];
  float* x = row_of(step.x, row) + head * dim;
  if (step.is_normed) {
    normalize(
        x, dim, step.norm, lane, kWarp, [](float part) { return reduce_lanes(part, Sum()); },
        [&](int i, Quad quad) { put({{x, 1, dim}}, 0, i, quad); });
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
  const float* v = row_of(a.v, row) + head * a.heads.value_dim;
  if (format.is_bfloat16) {
    for (int at = 4 * lane; at < format.key_width + format.value_width; at += 4 * kWarp) {
      const bool is_value = at >= format.key_width;
      const int i = is_value ? at - format.key_width : at;
      auto* to = reinterpret_cast<Bfloat16*>(slot.page + (is_value ? format.values_at(head) : format.keys_at(head)));
      store_rounded(quad_at((is_value ? v : x) + i, (is_value ? a.heads.value_dim : dim) - i),
                    to + slot.token * (is_value ? format.value_width : format.key_width) + i);
    }
    return;
  }
  auto* keys = reinterpret_cast<float*>(slot.page + format.keys_at(head));
  auto* values = reinterpret_cast<float*>(slot.page + format.values_at(head));
  for (int i = lane; i < dim; i += kWarp) keys[i * kPageTokens + slot.token] = x[i];
  for (int i = lane; i < format.value_width; i += kWarp) values[slot.token * format.value_width + i] = v[i];
}

}  // namespace
}  // namespace simak::cuda
