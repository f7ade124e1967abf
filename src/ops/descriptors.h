#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/tensor.h"

namespace simak {

/// Integers on the host, such as token ids or row numbers.
using Ints = std::span<const std::int32_t>;

enum class Act { none, relu, gelu_erf, gelu_tanh, silu, tanh, sigmoid, softcap };

/// What `linear` does to its sums: y = residual + scale * gate(act(x W^T + bias)).
struct Epilogue {
  Tensor bias;  ///< Optional: one row, with a value for each row of W.
  Act act = Act::none;
  float act_param = 0;  ///< The soft cap c, in c * tanh(x / c).
  float scale = 1;
  Tensor residual;  ///< Optional. It may be the output itself.
};

struct PackOptions {
  bool gated = false;  ///< The rows are the gate's and then as many more: the output is act(gate) * up, half as wide.
  bool exact = false;  ///< Keep float32 in every precision. For small tables and heads.
  bool fine = false;   ///< Round less than bfloat16 does, in as few bytes, even if that is slower.
  int bits = 0;        ///< 4, 5, 6 or 8: quantise to so many bits a weight, and the rows that it multiplies to 8.
};

/// A matrix [outputs, inputs] in a backend's own layout and number format.
struct PackedWeight {
  virtual ~PackedWeight() = default;

  int inputs = 0;
  int outputs = 0;  ///< The width of the result: half of the rows if it is gated.
  std::size_t bytes = 0;
};

struct LinearStep {
  const PackedWeight& weight;
  Epilogue epilogue;
};

/// A recurrent cell, with its gates in PyTorch's order.
enum class Cell { elman, gru, lstm };

constexpr int gates_of(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

/// One timestep of a recurrent layer, for each row.
struct CellStep {
  Cell cell = Cell::elman;
  Tensor from_input;  ///< x W_ih^T + b_ih, gate after gate.
  Tensor from_state;  ///< h W_hh^T + b_hh
  Tensor previous;    ///< h
  Tensor memory;      ///< An LSTM's c, which is updated in place.
};

enum class NormKind {
  rms,    ///< x / sqrt(mean(x^2) + epsilon)
  layer,  ///< The same, after taking away the mean.
  unit,   ///< x / max(|x|, epsilon)
};

struct NormSpec {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
  Tensor weight;  ///< Optional: one row.
  Tensor bias;    ///< Optional: one row.
};

/// Rows to pool, and the position of the first.
struct Pooled {
  Tensor x;
  int first_position = 0;
};

enum class PoolMode {
  first,
  last,
  max,
  mean,
  mean_sqrt_length,  ///< The sum, over the root of the number of rows.
  weighted_mean,     ///< The row at position p has the weight p + 1.
};

}  // namespace simak
