#pragma once

#include "backend/cpu/isa/vectors.h"
#include "backend/cpu/kernels.h"

namespace simak::cpu {
namespace {

/// The kernels that work on one row of float32.
struct RowKernels {
  static void norm(const float* x, int count, const NormSpec& spec, const float* residual, float* y) {
    const auto size = static_cast<float>(count);
    const auto add = [&](Floats sum, int i, auto lanes) { return sum + lanes.get(x + i); };
    const float mean = spec.kind == NormKind::layer ? total(count, add) / size : 0;
    const float squares = sum_of_squares(x, count, mean);
    const float divisor = spec.kind == NormKind::unit ? std::max(std::sqrt(squares), spec.epsilon)
                                                      : std::sqrt(squares / size + spec.epsilon);
    const Floats factor = splat(1 / divisor);
    const float* weight = spec.weight.data;
    const float* bias = spec.bias.data;
    for_vectors(count, [&](int i, auto lanes) {
      Floats value = (lanes.get(x + i) - splat(mean)) * factor;
      if (weight) value = value * lanes.get(weight + i);
      if (bias) value = value + lanes.get(bias + i);
      if (residual) value = value + lanes.get(residual + i);
      lanes.put(value, y + i);
    });
  }

  static void rotate(float* x, const float* rotation, int half) {
    for_vectors(half, [&](int i, auto lanes) {
      const Floats cosine = lanes.get(rotation + i);
      const Floats sine = lanes.get(rotation + half + i);
      const Floats first = lanes.get(x + i);
      const Floats second = lanes.get(x + half + i);
      lanes.put(hn::NegMulAdd(second, sine, first * cosine), x + i);
      lanes.put(hn::MulAdd(first, sine, second * cosine), x + half + i);
    });
  }

  static void rnn_cell(const CellStep& step, int row, float* y) {
    const int width = step.previous.columns;
    const float* input = step.from_input.row(row);
    const float* state = step.from_state.row(row);
    const auto gate = [=](int index, int i, auto lanes) {
      return lanes.get(input + index * width + i) + lanes.get(state + index * width + i);
    };
    if (step.cell == Cell::elman) {
      for_vectors(width, [&](int i, auto lanes) { lanes.put(tanh_of(gate(0, i, lanes)), y + i); });
    } else if (step.cell == Cell::gru) {
      const float* previous = step.previous.row(row);
      for_vectors(width, [&](int i, auto lanes) {
        const Floats reset = sigmoid_of(gate(0, i, lanes));
        const Floats update = sigmoid_of(gate(1, i, lanes));
        const Floats fresh =
            tanh_of(hn::MulAdd(reset, lanes.get(state + 2 * width + i), lanes.get(input + 2 * width + i)));
        lanes.put(hn::MulAdd(update, lanes.get(previous + i) - fresh, fresh), y + i);
      });
    } else {
      float* memory = step.memory.row(row);
      for_vectors(width, [&](int i, auto lanes) {
        const Floats added = sigmoid_of(gate(0, i, lanes)) * tanh_of(gate(2, i, lanes));
        const Floats kept = hn::MulAdd(sigmoid_of(gate(1, i, lanes)), lanes.get(memory + i), added);
        lanes.put(kept, memory + i);
        lanes.put(sigmoid_of(gate(3, i, lanes)) * tanh_of(kept), y + i);
      });
    }
  }

  static float maximum(const float* x, int count) {
    auto invalid = hn::MaskFalse(kFloats);
    const auto step = [&](Floats peak, int i, auto lanes) {
      const Floats value = lanes.get(x + i, splat(-INFINITY));
      invalid = hn::Or(invalid, hn::IsNaN(value));
      return hn::Max(peak, value);
    };
    const Floats peak = fold(count, splat(-INFINITY), step, [](Floats a, Floats b) { return hn::Max(a, b); });
    return hn::AllFalse(kFloats, invalid) ? max_of(peak) : NAN;
  }

  static float sum_exp(const float* x, int count, float peak, float temperature) {
    const Floats factor = splat(kLog2E / temperature);
    return total(count, [&](Floats sum, int i, auto lanes) {
      return sum + softmax_weight((lanes.get(x + i, splat(-INFINITY)) - splat(peak)) * factor);
    });
  }

  static void subtract(float* x, int count, float amount) {
    for_vectors(count, [&](int i, auto lanes) { lanes.put(lanes.get(x + i) - splat(amount), x + i); });
  }

  static int find_above(const float* x, int first, int count, float floor) {
    int i = first;
    for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
      if (!hn::AllFalse(kFloats, hn::Max(load(x + i), load(x + i + kLanes)) > splat(floor))) break;
    }
    while (i < count && x[i] <= floor) ++i;
    return i;
  }

  static float read_through(const std::byte* memory, std::size_t bytes) {
    Floats seen = zeros();
    const std::size_t plane = (bytes / kStreams - 1024) / 64 * 64;
    for (const std::byte* at = memory; at < memory + plane; at += 64) {
#pragma GCC unroll 4
      for (int stream = 0; stream < kStreams; ++stream) {
        const auto* line = reinterpret_cast<const float*>(at + stream * plane);
        __builtin_prefetch(at + stream * plane + kStreamLead);
        for (int i = 0; i < 16; i += kLanes) seen = hn::Or(seen, load(line + i));
      }
    }
    return sum_of(seen);
  }
};

}  // namespace
}  // namespace simak::cpu
