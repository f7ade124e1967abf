#pragma once

#include <cstddef>
#include <memory>

namespace simak {

/// A view of a float32 matrix, which only a backend may dereference. Activations are [tokens, width].
struct Tensor {
  float* data = nullptr;
  int rows = 0;
  int columns = 0;
  std::ptrdiff_t stride = 0;  ///< From one row to the next, in values.

  explicit operator bool() const { return data != nullptr; }
  [[nodiscard]] float* row(int index) const { return data + index * stride; }
  [[nodiscard]] Tensor slice_rows(int first, int count) const { return {row(first), count, columns, stride}; }
  [[nodiscard]] Tensor slice_columns(int first, int count) const { return {data + first, rows, count, stride}; }
};

/// A tensor that keeps its memory alive.
struct Buffer : Tensor {
  std::shared_ptr<void> owner;
};

}  // namespace simak
