#pragma once

#include "backend/cpu/workers.h"
#include "base/matrix_source.h"

namespace simak::cpu {

/// A matrix of `rows` by `columns` in one of the kernels' formats.
struct Panels : PackedWeight {
  Panels(const WeightFormat& kernels, int rows, int columns, bool is_gated);
  static PackedWeight shape(const WeightFormat& format, int rows, int columns, bool gated);

  [[nodiscard]] WeightView view() const { return {memory.get(), inputs, count}; }

  const WeightFormat* format;
  bool gated;
  int count;
  Memory memory;
};

/// Packs `matrix` into the panels' memory, a few rows at a time. That must be zeros, since padding goes to files too.
void fill(Workers& workers, const Panels& panels, const MatrixSource& matrix);

}  // namespace simak::cpu
