#pragma once

#include <functional>

namespace simak {

/// A weight matrix [rows, columns] that is read a few rows at a time, so that loading never holds a second copy.
struct MatrixSource {
  int rows = 0;
  int columns = 0;
  /// Writes rows [first, first + count) to `out`, densely. Several threads may call it at once; it may throw.
  std::function<void(int first, int count, float* out)> read;
};

}  // namespace simak
