#pragma once

#include <vector>

#include "base/matrix_source.h"

namespace simak {

/// Rows [first, first + count).
MatrixSource slice_rows(MatrixSource matrix, int first, int count);
/// The parts, one under the other. They have equally many columns.
MatrixSource stack_rows(std::vector<MatrixSource> parts);
/// The transpose. From its first read on, it holds the whole matrix in memory.
MatrixSource transpose(const MatrixSource& matrix);
/// Whether both have the same shape and, bit for bit, the same values.
bool same_values(const MatrixSource& a, const MatrixSource& b);
std::vector<float> read_all(const MatrixSource& matrix);
MatrixSource from_values(std::vector<float> values, int columns);

}  // namespace simak
